#include "ingest/traces/perf/lookup.h"

#include "schema/base/hash.h"

static struct lookup_slot *probe(const struct lookup *lookup, uint64_t key)
{
    for (size_t at = (size_t)hash_mix(0, key);; at++) {
        struct lookup_slot *slot = &lookup->slots[at & (lookup->capacity - 1)];
        if (!slot->used || slot->key == key)
            return slot;
    }
}

static bool grow(struct lookup *lookup)
{
    struct lookup larger = {.count = lookup->count, .capacity = MAX(16, 2 * lookup->capacity)};
    larger.slots = array_create(larger.capacity, sizeof(*larger.slots));
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < lookup->capacity; i++) {
        if (lookup->slots[i].used)
            *probe(&larger, lookup->slots[i].key) = lookup->slots[i];
    }
    free(lookup->slots);
    *lookup = larger;
    return true;
}

uint64_t lookup_get(const struct lookup *lookup, uint64_t key)
{
    return lookup->count ? probe(lookup, key)->value : 0;
}

uint64_t *lookup_put(struct lookup *lookup, uint64_t key)
{
    if (2 * lookup->count >= lookup->capacity && !grow(lookup))
        return NULL;
    struct lookup_slot *slot = probe(lookup, key);
    lookup->count += !slot->used;
    slot->key = key;
    slot->used = true;
    return &slot->value;
}
