/* A hash table from 64-bit keys to 64-bit values. A zeroed one is empty; free(slots) releases it.
 */
#pragma once

#include "schema/base/vec.h"

struct lookup {
    struct lookup_slot {
        uint64_t key, value;
        bool used;
    } * slots;
    size_t count, capacity;
};

/* A key's value, or 0. */
uint64_t lookup_get(const struct lookup *lookup, uint64_t key);

/* Where a key's value is until the next call; a new one is 0. NULL when memory runs out. */
uint64_t *lookup_put(struct lookup *lookup, uint64_t key);
