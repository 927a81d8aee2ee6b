/* Vectors of rows that begin with a uint64_t id, as recordings number their frames and mappings. */
#pragma once

#include "schema/base/vec.h"

static inline int compare_ids(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static inline bool sort_by_id(void *items, size_t count, size_t item_size)
{
    if (count)
        qsort(items, count, item_size, compare_ids);
    for (size_t i = 1; i < count; i++)
        if (!compare_ids((char *)items + (i - 1) * item_size, (char *)items + i * item_size))
            return false;
    return true;
}

static inline void *find_by_id(void *items, size_t count, size_t item_size, uint64_t id)
{
    if (!count || !items)
        return NULL;
    /* Ids seldom have gaps. */
    uint64_t guess = id - *(const uint64_t *)items;
    if (guess < count && !compare_ids(&id, (char *)items + guess * item_size))
        return (char *)items + guess * item_size;
    return bsearch(&id, items, count, item_size, compare_ids);
}

/* False if two rows have one id. */
#define vec_sort_by_id(v) sort_by_id((v)->items, (v)->count, VEC_ITEM_SIZE(v))

/* The row of a sorted vector, or NULL. */
#define vec_find_by_id(v, id) find_by_id((v)->items, (v)->count, VEC_ITEM_SIZE(v), id)
