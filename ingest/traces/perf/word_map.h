/* 64-bit values by 64-bit keys, where a missing value counts as 0. */
#pragma once

#include "schema/base/hash_table.h"
#include "schema/base/vec.h"

struct word_pair {
    uint64_t key, value;
};

typedef HASH_TABLE(struct word_pair) word_map;

uint64_t word_map_get(const word_map *map, uint64_t key);

/* Where a key's value is until the next call. NULL when memory runs out. */
uint64_t *word_map_put(word_map *map, uint64_t key);
