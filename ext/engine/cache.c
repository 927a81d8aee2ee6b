#include "ext/engine/cache.h"

#include "schema/blocks/function_block.h"

static void link_item(struct cache *cache, struct cache_item *item)
{
    item->older = cache->newest;
    item->newer = NULL;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = item;
    cache->newest = item;
    cache->size += item->size;
}

static void unlink_item(struct cache *cache, struct cache_item *item)
{
    *(item == cache->oldest ? &cache->oldest : &item->older->newer) = item->newer;
    *(item->newer ? &item->newer->older : &cache->newest) = item->older;
    cache->size -= item->size;
}

void cache_resize(struct cache *cache, struct cache_item *item, size_t size)
{
    cache->size += size - item->size;
    item->size = size;
}

void block_destroy(struct block *block)
{
    const struct function_block *names = block->decoded;
    for (size_t i = 0; block->demangled && i < names->count; i++)
        if (block->demangled[i].data != (const uint8_t *)names->functions[i].name)
            free((void *)block->demangled[i].data);
    free(block->demangled);
    free(block->decoded);
    free(block);
}

struct block *cache_add_block(struct cache *cache, struct block **home, void *decoded, size_t size)
{
    struct block *block = malloc(sizeof(*block));
    if (!block) {
        free(decoded);
        return NULL;
    }
    *block = (struct block){.item.size = size + sizeof(*block), .decoded = decoded, .home = home};
    link_item(cache, &block->item);
    return *home = block;
}

static void evict_block(struct cache *cache, struct block *block)
{
    unlink_item(cache, &block->item);
    *block->home = NULL;
    block->home = NULL;
    if (!block->pins)
        block_destroy(block);
}

struct layer *layer_create(struct directory *directory, size_t directory_size)
{
    size_t size = sizeof(struct layer) + directory->first[BLOCK_KINDS] * sizeof(struct block *);
    struct layer *layer = calloc(1, size);
    if (!layer) {
        free(directory);
        return NULL;
    }
    layer->directory = directory;
    layer->size = size + directory_size;
    return layer;
}

void layer_destroy(struct cache *cache, struct layer *layer)
{
    if (!layer)
        return;
    for (uint32_t i = 0; i < layer->directory->first[BLOCK_KINDS]; i++)
        if (layer->blocks[i])
            evict_block(cache, layer->blocks[i]);
    free(layer->directory);
    free(layer);
}

static struct build **chain_of(const struct cache *cache, uint64_t hash)
{
    return &cache->chains[hash & (cache->chain_count - 1)];
}

static void evict_build(struct cache *cache, struct build *build)
{
    struct build **link = chain_of(cache, build->hash);
    while (*link != build)
        link = &(*link)->next;
    *link = build->next;
    cache->build_count--;

    unlink_item(cache, &build->item);
    for (size_t i = 0; i < build->layer_count; i++)
        layer_destroy(cache, build->layers[i]);
    free(build->archive.text);
    free(build);
}

static bool grow_chains(struct cache *cache)
{
    size_t old_count = cache->chain_count, count = old_count ? 2 * old_count : 16;
    struct build **old = cache->chains, **chains = calloc(count, sizeof(struct build *));
    if (!chains)
        return false;
    cache->chains = chains;
    cache->chain_count = count;
    for (size_t i = 0; old && i < old_count; i++) {
        for (struct build *build = old[i], *next; build; build = next) {
            next = build->next;
            build->next = *chain_of(cache, build->hash);
            *chain_of(cache, build->hash) = build;
        }
    }
    free(old);
    return true;
}

struct build *cache_build(struct cache *cache, struct bytes id, uint64_t hash)
{
    struct build *build = cache->chains ? *chain_of(cache, hash) : NULL;
    for (; build; build = build->next) {
        if (build->hash == hash && bytes_equal((struct bytes){build->id, build->id_size}, id)) {
            build->item.used = true;
            return build;
        }
    }
    if (cache->build_count == cache->chain_count && !grow_chains(cache))
        return NULL;
    if (!(build = calloc(1, sizeof(*build) + id.size)))
        return NULL;
    build->item = (struct cache_item){.size = sizeof(*build) + id.size, .is_build = true};
    build->hash = hash;
    build->id_size = id.size;
    memcpy(build->id, id.data, id.size);
    build->next = *chain_of(cache, hash);
    *chain_of(cache, hash) = build;
    cache->build_count++;
    link_item(cache, &build->item);
    return build;
}

/* Second chance: a hit only sets a flag, and the order changes here. */
void cache_trim(struct cache *cache, const struct build *keep)
{
    const struct cache_item *kept = keep ? &keep->item : NULL;
    while (cache->size > cache->limit && cache->oldest &&
           !(cache->oldest == kept && !kept->newer)) {
        struct cache_item *item = cache->oldest;
        if (item->used || item == kept) {
            item->used = false;
            unlink_item(cache, item);
            link_item(cache, item);
        } else if (item->is_build) {
            evict_build(cache, (struct build *)item);
        } else {
            evict_block(cache, (struct block *)item);
        }
    }
}

void cache_clear(struct cache *cache)
{
    cache->limit = 0;
    cache_trim(cache, NULL);
    free(cache->chains);
}
