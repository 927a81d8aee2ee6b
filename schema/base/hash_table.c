#include "schema/base/hash_table.h"

#include <string.h>

enum { FIRST_CAPACITY = 32, INDEX_SLOT_SIZE = sizeof(*(hash_index){0}.slots) };

__attribute__((always_inline)) static inline void move_slots(void *from, size_t count, void *to,
                                                             size_t capacity, size_t slot_size)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t *slot = hash_table_slot(from, slot_size, i);
        if (*slot)
            memcpy(hash_table_claim(to, capacity, slot_size, *slot), slot, slot_size);
    }
}

bool hash_table_grow(void *slots, size_t *capacity, size_t slot_size)
{
    /* A tag has 31 bits to choose a slot with. */
    if (*capacity > INT32_MAX)
        return false;
    size_t wanted = *capacity ? 2 * *capacity : FIRST_CAPACITY;
    void *grown = calloc(wanted, slot_size);
    if (!grown)
        return false;
    void *old;
    memcpy(&old, slots, sizeof(old));
    /* The large tables are indexes. With a constant size, their slots are moved without a call. */
    if (slot_size == INDEX_SLOT_SIZE)
        move_slots(old, *capacity, grown, wanted, INDEX_SLOT_SIZE);
    else
        move_slots(old, *capacity, grown, wanted, slot_size);
    free(old);
    memcpy(slots, &grown, sizeof(grown));
    *capacity = wanted;
    return true;
}

/* A search ends at an empty slot, so each later entry whose search passes the gap moves into it. */
void hash_table_vacate(void *slots, size_t capacity, size_t slot_size, const void *within_slot)
{
    size_t mask = capacity - 1;
    size_t gap = (size_t)((const char *)within_slot - (char *)slots) / slot_size;
    for (size_t at = (gap + 1) & mask;; at = (at + 1) & mask) {
        const uint32_t *slot = hash_table_slot(slots, slot_size, at);
        if (!*slot)
            break;
        if (((at - *slot) & mask) >= ((at - gap) & mask)) {
            memcpy(hash_table_slot(slots, slot_size, gap), slot, slot_size);
            gap = at;
        }
    }
    *hash_table_slot(slots, slot_size, gap) = 0;
}
