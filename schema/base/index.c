#include "schema/base/index.h"

#include <stdlib.h>

bool index_grow(struct index *index)
{
    struct index grown = {.count = index->count, .capacity = index->capacity * 2};
    if (!grown.capacity)
        grown.capacity = 32;
    if (index->count >= INT32_MAX || !(grown.slots = calloc(grown.capacity, sizeof(*grown.slots))))
        return false;
    for (size_t i = 0; i < index->capacity; i++) {
        if (!index->slots[i].number)
            continue;
        struct index_slot *slot = index_first(&grown, index->slots[i].hash);
        while (slot->number)
            slot = index_next(&grown, slot);
        *slot = index->slots[i];
    }
    free(index->slots);
    *index = grown;
    return true;
}
