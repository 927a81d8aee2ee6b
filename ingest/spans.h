/* Address ranges that may overlap, and the flat map that they make. */
#pragma once

#include "schema/base/vec.h"

struct span {
    uint64_t start, end;
    uint32_t owner;
};

typedef VEC(struct span) spans;

/* Replace `ret` with sorted, disjoint spans in which each address has the highest owner that covers
 * it. Touching spans of one owner are joined. `input` is left scrambled. False when memory runs
 * out. */
bool spans_paint(struct span *input, size_t count, spans *ret);

/* In a painted map: the index of the first span that ends after `address`, or the count. */
static inline size_t spans_from(const spans *map, uint64_t address)
{
    size_t index = vec_count_up_to(map, address);
    return index - (index && map->items[index - 1].end > address);
}

/* In a painted map: the span that holds `address`, or NULL. */
static inline const struct span *spans_find(const spans *map, uint64_t address)
{
    size_t index = vec_count_up_to(map, address);
    return index && map->items[index - 1].end > address ? &map->items[index - 1] : NULL;
}
