#include "ext/engine/cache.h"

static void enqueue(struct cache *cache, struct item *item)
{
    item->next = NULL;
    *(cache->oldest ? &cache->newest->next : &cache->oldest) = item;
    cache->newest = item;
}

static uint64_t hash_of(const struct item *item)
{
    return item_hash((struct item_key){item->owner, item->number, item->kind});
}

void *cache_add(struct cache *cache, struct item *item, struct item_key key, size_t size,
                bool is_admitted)
{
    *item = (struct item){
        key.owner, key.number, 1, (uint8_t)key.kind, credit_rules[key.kind].first, .size = size};
    if (!is_admitted) {
        item->next = cache->passing;
        return cache->passing = item;
    }
    item->is_cached = true;
    size_t table_size = hash_table_size(&cache->table);
    if (!hash_table_add(&cache->table, item_hash(key), item)) {
        item_release(item);
        return NULL;
    }
    cache->size += hash_table_size(&cache->table) - table_size + size + MALLOC_OVERHEAD;
    enqueue(cache, item);
    return item;
}

void cache_resize(struct cache *cache, struct item *item, size_t size)
{
    if (item->is_cached)
        cache->size += size - item->size;
    item->size = size;
}

static bool is_item(struct item *const *entry, const struct item *item)
{
    return *entry == item;
}

static void evict(struct cache *cache, struct item *item)
{
    hash_table_remove(&cache->table, hash_table_find(&cache->table, hash_of(item), is_item, item));
    cache->size -= item->size + MALLOC_OVERHEAD;
    item_release(item);
}

/* After the limit has been lowered. If memory runs out, the large table stays. */
static void shrink_table(struct cache *cache)
{
    __typeof__(cache->table) smaller = {0};
    for (struct item *item = cache->oldest; item; item = item->next) {
        if (!hash_table_add(&smaller, hash_of(item), item)) {
            hash_table_clear(&smaller);
            return;
        }
    }
    cache->size -= hash_table_size(&cache->table) - hash_table_size(&smaller);
    hash_table_clear(&cache->table);
    cache->table = smaller;
}

static void release_all(struct item *first)
{
    for (struct item *item = first, *next; item; item = next) {
        next = item->next;
        item_release(item);
    }
}

/* Evictions leave gaps in the heap, in which larger items do not fit. A large cache that has filled
 * up allows for them. */
static size_t room_for_gaps(size_t limit)
{
    enum { SMALL_CACHE = 32 << 20 };
    return (limit - MIN(limit, SMALL_CACHE)) / 4;
}

/* If memory runs out, all is admitted for now. */
static void start_refusing(struct cache *cache)
{
    enum { BYTES_PER_KEY = 2048 };
    size_t count = 1;
    while (2 * count <= cache->limit / BYTES_PER_KEY)
        count *= 2;
    cache->refused = calloc(count, 1);
    cache->refused_count = cache->refused ? count : 0;
    cache->size += cache->refused_count;
    cache->usable = cache->limit - room_for_gaps(cache->limit);
}

/* A hit only adds credit, and the order changes here. */
void cache_trim(struct cache *cache)
{
    release_all(cache->passing);
    cache->passing = NULL;
    if (cache_is_over(cache) && cache->limit && !cache->refused)
        start_refusing(cache);
    enum { SPARSE = 16, SMALL_TABLE = 256 };
    for (size_t held = 0; cache_is_over(cache) && held < cache->table.count;) {
        struct item *item = cache->oldest;
        cache->oldest = item->next;
        __builtin_prefetch(item->next);
        held = item->references > 1 ? held + 1 : 0;
        if (held || item->credit) {
            if (item->credit)
                item->credit--;
            enqueue(cache, item);
            continue;
        }
        evict(cache, item);
        size_t capacity = cache->table.capacity;
        if (!cache->table.count ||
            (capacity > SMALL_TABLE && cache->table.count == capacity / SPARSE))
            shrink_table(cache);
    }
}

/* The heap keeps what is evicted, so a table that doubles in a full cache takes that much beyond
 * the limit. It stops once it has an eighth, with room for what one read adds. */
static size_t most_items(const struct cache *cache)
{
    size_t slots = 1024;
    while (slots * sizeof(*cache->table.slots) < cache->limit / 8)
        slots *= 2;
    return slots / 2 - slots / 64;
}

void cache_set_limit(struct cache *cache, size_t limit)
{
    cache->limit = cache->usable = limit;
    cache->most_items = most_items(cache);
    cache->size -= cache->refused_count;
    free(cache->refused);
    cache->refused = NULL;
    cache->refused_count = 0;
    cache_trim(cache);
}

void cache_clear(struct cache *cache)
{
    release_all(cache->passing);
    release_all(cache->oldest);
    hash_table_clear(&cache->table);
    free(cache->refused);
}
