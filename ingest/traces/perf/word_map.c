#include "ingest/traces/perf/word_map.h"

#include "schema/base/hash.h"

static bool has_key(const struct word_pair *pair, uint64_t key)
{
    return pair->key == key;
}

uint64_t word_map_get(const word_map *map, uint64_t key)
{
    const struct word_pair *pair = hash_table_find(map, hash_mix(0, key), has_key, key);
    return pair ? pair->value : 0;
}

uint64_t *word_map_put(word_map *map, uint64_t key)
{
    uint64_t hash = hash_mix(0, key);
    struct word_pair *pair = hash_table_find(map, hash, has_key, key);
    if (!pair)
        pair = hash_table_add(map, hash, (struct word_pair){key, 0});
    return pair ? &pair->value : NULL;
}
