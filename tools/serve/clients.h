/* The open connections, and the limits on their number and time. libmicrohttpd would only close
 * those that are past one, so the refusals are written here. Any thread may call these. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

enum client_phase {
    CLIENT_ASKS,    /* the whole request must come in time */
    CLIENT_WAITS,   /* for us, or takes a file of any size */
    CLIENT_READS,   /* a batch's answer, whose memory others need */
    CLIENT_REFUSED, /* all that is left is to close it */
};

struct client {
    int socket;
    enum client_phase phase;
    double deadline;
    bool is_counted;
    struct client *next, **link;
};

/* Set the first two, and give the lock its initializer. */
struct clients {
    unsigned limit, seconds;
    pthread_mutex_t lock;
    struct client *first;
    unsigned count; /* of those that were let in */
};

/* One past the limit is refused at once. NULL when memory runs out. */
struct client *clients_add(struct clients *clients, int socket);

/* Accepts NULL. Call it before the socket is closed. */
void clients_remove(struct clients *clients, struct client *client);

/* False if it has been refused. */
bool client_enter(struct clients *clients, struct client *client, enum client_phase phase);

/* Answer a client that is still asking, and end its connection. */
void client_refuse(struct clients *clients, struct client *client, unsigned status,
                   const char *message);

/* Call it several times a second. */
void clients_expire(struct clients *clients);
