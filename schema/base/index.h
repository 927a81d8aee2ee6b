/* A hash index over items that live elsewhere, by their numbers. The caller compares items:
 *
 *     if (!index_reserve(&index)) ...
 *     struct index_slot *slot = index_first(&index, hash);
 *     for (; slot->number; slot = index_next(&index, slot))
 *         if (slot->hash == hash && equal(items[slot->number], wanted)) ...found
 *     index_fill(&index, slot, hash, number);
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct index_slot {
    uint32_t hash;
    uint32_t number; /* 0 in an empty slot */
};

/* A zeroed one is empty; free(slots) releases it. */
struct index {
    struct index_slot *slots;
    size_t count, capacity;
};

bool index_grow(struct index *index);

/* Make room for one more item. */
static inline bool index_reserve(struct index *index)
{
    return 2 * index->count < index->capacity || index_grow(index);
}

static inline struct index_slot *index_first(const struct index *index, uint32_t hash)
{
    return &index->slots[hash & (index->capacity - 1)];
}

static inline struct index_slot *index_next(const struct index *index, struct index_slot *slot)
{
    return slot + 1 == index->slots + index->capacity ? index->slots : slot + 1;
}

static inline void index_fill(struct index *index, struct index_slot *slot, uint32_t hash,
                              uint32_t number)
{
    *slot = (struct index_slot){hash, number};
    index->count++;
}
