/* What a connection remembers: builds, their layers' directories, and decoded blocks with their
 * demangled names, all under one bound. Nothing is evicted except by cache_trim(). */
#pragma once

#include "ext/engine/archive_set.h"
#include "schema/archive/record.h"
#include "schema/blocks/directory.h"

#define CACHE_DEFAULT_BYTES ((size_t)256 << 20)

struct cache_item {
    struct cache_item *older, *newer;
    size_t size;
    bool is_build;
    bool used; /* since the clock hand last passed */
};

struct block {
    struct cache_item item;
    void *decoded;
    struct bytes
        *demangled;      /* of a function block: NULL, or one for each entry, filled on demand */
    struct block **home; /* its layer's pointer to it; NULL once evicted */
    size_t pins;         /* an evicted block lives until this falls to 0 */
};

struct layer {
    struct layer_record record;
    struct directory *directory;
    size_t size;
    struct block *blocks[]; /* one for each in the directory; NULL if not cached */
};

/* An id as it was asked for, and what it stood for when the archives were last searched. */
struct build {
    struct cache_item item;
    struct build *next; /* in its hash chain */
    uint64_t hash;
    uint64_t generation; /* the engine's, at that search */
    uint64_t signature;  /* of its layers: equal ones give equal answers */
    struct archive_ref archive;
    size_t layer_count; /* 0 for an unknown build */
    struct layer *layers[BUILD_MAX_LAYERS];
    size_t id_size;
    uint8_t id[];
};

/* Zero it and set `limit`. */
struct cache {
    size_t limit, size;
    struct cache_item *oldest, *newest;
    struct build **chains;
    size_t chain_count, build_count;
};

void cache_clear(struct cache *cache);

/* Evict until the cache is within its limit, or only `keep`, which may be NULL, is left. */
void cache_trim(struct cache *cache, const struct build *keep);

/* The entry for an id, new and empty if there was none. NULL when memory runs out. */
struct build *cache_build(struct cache *cache, struct bytes id, uint64_t hash);

/* Account for memory that an item has gained or lost. */
void cache_resize(struct cache *cache, struct cache_item *item, size_t size);

/* Takes over `directory`, even on failure, which is NULL. */
struct layer *layer_create(struct directory *directory, size_t directory_size);

/* Evict a layer's blocks and free it. */
void layer_destroy(struct cache *cache, struct layer *layer);

/* Cache `decoded` at `home`. Takes it over, even on failure, which is NULL. */
struct block *cache_add_block(struct cache *cache, struct block **home, void *decoded, size_t size);

void block_destroy(struct block *block);

static inline void block_unpin(struct block *block)
{
    if (block && !--block->pins && !block->home)
        block_destroy(block);
}
