#include "tools/report/text_pool.h"

const char *text_pool_keep(struct text_pool *pool, const char *text)
{
    /* Room first, so that no key is ever without its place. */
    if (!vec_reserve(&pool->copies, pool->copies.count + 1))
        return NULL;
    bool is_new;
    struct bytes bytes = bytes_of_string(text);
    uint32_t number = intern_add(&pool->keys, bytes, &is_new);
    if (is_new)
        pool->copies.items[pool->copies.count++] = arena_copy(&pool->arena, bytes);
    return number ? pool->copies.items[number - 1] : NULL;
}

void text_pool_seal(struct text_pool *pool)
{
    intern_clear(&pool->keys);
    free(pool->copies.items);
    *pool = (struct text_pool){.arena = pool->arena};
}

void text_pool_clear(struct text_pool *pool)
{
    text_pool_seal(pool);
    arena_clear(&pool->arena);
}
