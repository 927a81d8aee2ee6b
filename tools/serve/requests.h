/* Answering requests. libmicrohttpd calls these, on a thread for each connection. */
#pragma once

#include <stdatomic.h>

#include "tools/serve/clients.h"
#include "tools/serve/file_cache.h"
#include "tools/serve/handle_pool.h"
#include "tools/serve/microhttpd.h"

struct service {
    struct clients clients;
    struct handle_pool pool;
    struct file_cache files;
    atomic_size_t running; /* requests */
    atomic_bool is_stopping;
};

/* The context of each is the service. */
void on_connection(void *context, struct MHD_Connection *connection, void **client,
                   enum MHD_ConnectionNotificationCode code);

enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                           const char *method, const char *version, const char *body,
                           size_t *body_size, void **state);

void on_request_end(void *context, struct MHD_Connection *connection, void **state,
                    enum MHD_RequestTerminationCode code);
