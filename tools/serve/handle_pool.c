#include "tools/serve/handle_pool.h"

#include "ext/query/status.h"

enum { MAX_HELD_BYTES = 16 << 20 };

bool pool_open(struct handle_pool *pool, const char *archive, unsigned count, size_t cache_bytes,
               struct error *error)
{
    struct symlite_options options = {sizeof(options), SYMLITE_IGNORE_PATH,
                                      MAX(cache_bytes / count, 1)};
    *pool = (struct handle_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .has_room = PTHREAD_COND_INITIALIZER};
    if (!vec_reserve(&pool->idle, count))
        return fail_nomem(error);
    for (; pool->idle.count < count; pool->idle.count++)
        if (!succeeded(symlite_open(archive, &options, &pool->idle.items[pool->idle.count]), error))
            return false;
    return true;
}

static bool has_room(const struct handle_pool *pool)
{
    return pool->idle.count && pool->held_bytes < MAX_HELD_BYTES;
}

/* The one that was given back last, whose cache is warmest. */
struct symlite *pool_take(struct handle_pool *pool, unsigned seconds)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += seconds;
    pthread_mutex_lock(&pool->lock);
    while (!has_room(pool) &&
           !pthread_cond_clockwait(&pool->has_room, &pool->lock, CLOCK_MONOTONIC, &deadline))
        continue;
    struct symlite *handle = has_room(pool) ? pool->idle.items[--pool->idle.count] : NULL;
    if (has_room(pool))
        pthread_cond_signal(&pool->has_room);
    pthread_mutex_unlock(&pool->lock);
    return handle;
}

void pool_give_back(struct handle_pool *pool, struct symlite *handle, size_t held_bytes)
{
    pthread_mutex_lock(&pool->lock);
    pool->idle.items[pool->idle.count++] = handle;
    pool->held_bytes += held_bytes;
    pthread_cond_signal(&pool->has_room);
    pthread_mutex_unlock(&pool->lock);
}

void pool_release(struct handle_pool *pool, size_t held_bytes)
{
    pthread_mutex_lock(&pool->lock);
    pool->held_bytes -= held_bytes;
    pthread_cond_signal(&pool->has_room);
    pthread_mutex_unlock(&pool->lock);
}

void pool_close(struct handle_pool *pool)
{
    for (size_t i = 0; i < pool->idle.count; i++)
        symlite_close(pool->idle.items[i]);
    free(pool->idle.items);
}
