/* The handles through which requests take turns at the archives, and the bound on the results that
 * wait for their clients. Any thread may call these. */
#pragma once

#include <pthread.h>

#include "ext/query/handle.h"
#include "schema/base/vec.h"

struct handle_pool {
    pthread_mutex_t lock;
    pthread_cond_t has_room;
    VEC(struct symlite *) idle;
    size_t held_bytes;
};

/* The handles share `cache_bytes` equally. Close it even after a failure. */
bool pool_open(struct handle_pool *pool, const char *archive, unsigned count, size_t cache_bytes,
               struct error *error);

/* NULL if none was free in time. */
struct symlite *pool_take(struct handle_pool *pool, unsigned seconds);

/* The caller keeps a result of that size, until pool_release(). */
void pool_give_back(struct handle_pool *pool, struct symlite *handle, size_t held_bytes);
void pool_release(struct handle_pool *pool, size_t held_bytes);

void pool_close(struct handle_pool *pool);
