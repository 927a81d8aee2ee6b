/* All that a connection remembers, under one bound: from blocks as they are stored to the frames of
 * a row. Items go one at a time, and those that cost most for their size last longest. Nothing is
 * evicted except by cache_trim(), and nothing that has another reference. */
#pragma once

#include "ext/engine/items.h"
#include "schema/base/hash.h"
#include "schema/base/hash_table.h"

#define CACHE_DEFAULT_BYTES ((size_t)256 << 20)

/* What each allocation is taken to cost beyond its size. */
enum { MALLOC_OVERHEAD = 16 };

/* Zero it and call cache_set_limit(). */
struct cache {
    size_t limit, size;
    size_t usable; /* of the limit */
    size_t most_items;
    HASH_TABLE(struct item *) table;
    struct item *oldest, *newest;
    struct item *passing; /* not admitted, and so gone at the next trim */
    /* Once it has been full: a byte of the hash of each key that was recently turned away. */
    uint8_t *refused;
    size_t refused_count;
};

static inline uint64_t item_hash(struct item_key key)
{
    return hash_mix(hash_mix(key.owner + key.kind, key.number), 0);
}

static inline bool item_has_key(struct item *const *item, struct item_key key)
{
    return (*item)->number == key.number && (*item)->owner == key.owner &&
           (*item)->kind == key.kind;
}

/* The turns for which an item is spared: at first, for each use, and at most. They go by what it
 * would cost to have again, for its size. */
struct credit_rule {
    uint8_t first, gain, most;
};

static const struct credit_rule credit_rules[ITEM_KINDS] = {
    [ITEM_BUILD] = {4, 4, 31}, [ITEM_PACKED] = {0, 1, 7}, [ITEM_BLOCK] = {1, 1, 7},
    [ITEM_PIECE] = {0, 1, 1},  [ITEM_ENTRY] = {1, 4, 15}, [ITEM_SITES] = {0, 2, 7},
    [ITEM_TEXT] = {1, 4, 15},  [ITEM_ROW] = {0, 2, 7},    [ITEM_MAP] = {4, 4, 31}};

/* Gives the item, which may be NULL. */
static inline void *cache_touch(struct item *const *found)
{
    if (!found)
        return NULL;
    struct item *item = *found;
    struct credit_rule rule = credit_rules[item->kind];
    item->credit = (uint8_t)MIN(item->credit + rule.gain, rule.most);
    return item;
}

/* Valid until the cache is trimmed. NULL if there is none. */
static inline void *cache_find(const struct cache *cache, struct item_key key)
{
    return cache_touch(hash_table_find(&cache->table, item_hash(key), item_has_key, key));
}

/* A full cache takes what is quick to decode only when it is wanted a second time. Most of that
 * never is, and would only push out what is. */
static inline bool cache_admits(struct cache *cache, struct item_key key)
{
    if (!cache->refused)
        return true;
    uint64_t hash = item_hash(key);
    uint8_t *slot = &cache->refused[hash & (cache->refused_count - 1)], seen = *slot;
    *slot = (uint8_t)(hash >> 56);
    return seen == *slot;
}

/* Take over an item of that many bytes, all of which but its header is filled in. Unless it is
 * admitted, it cannot be found, and lasts until the next trim. When memory runs out it is released,
 * and this gives NULL. */
void *cache_add(struct cache *cache, struct item *item, struct item_key key, size_t size,
                bool is_admitted);

/* Account for memory that an item has gained or lost. */
void cache_resize(struct cache *cache, struct item *item, size_t size);

static inline bool cache_is_over(const struct cache *cache)
{
    return cache->size > cache->usable || cache->table.count > cache->most_items;
}

/* Evict until the cache is within its limit, or all that is left is in use. */
void cache_trim(struct cache *cache);

/* A cache that is given more room admits all until it is full again. */
void cache_set_limit(struct cache *cache, size_t limit);

void cache_clear(struct cache *cache);
