#include "schema/base/intern.h"

#include "schema/base/hash.h"

/* The key is already at the end of `keys`, from `start` on, and stays there if it is new. */
static uint32_t number_key(struct intern *set, size_t start, bool *ret_is_new)
{
    *ret_is_new = false;
    if (!buffer_reserve(&set->keys, 0) || set->keys.failed || set->ends.count >= INT32_MAX ||
        !index_reserve(&set->index)) {
        set->keys.size = start;
        set->keys.failed = false;
        return 0;
    }
    struct bytes key = {set->keys.data + start, set->keys.size - start};
    uint32_t hash = (uint32_t)hash64(key.data, key.size, 0);
    struct index_slot *slot = index_first(&set->index, hash);
    for (; slot->number; slot = index_next(&set->index, slot)) {
        if (slot->hash == hash && bytes_equal(intern_key(set, slot->number), key)) {
            set->keys.size = start;
            return slot->number;
        }
    }
    if (!vec_push(&set->ends, set->keys.size)) {
        set->keys.size = start;
        return 0;
    }
    index_fill(&set->index, slot, hash, (uint32_t)set->ends.count);
    *ret_is_new = true;
    return slot->number;
}

uint32_t intern_add(struct intern *set, struct bytes key, bool *ret_is_new)
{
    size_t start = set->keys.size;
    put_bytes(&set->keys, key.data, key.size);
    return number_key(set, start, ret_is_new);
}

uint32_t intern_words(struct intern *set, const uint64_t *words, size_t count, const char *text,
                      bool *ret_is_new)
{
    size_t start = set->keys.size;
    put_bytes(&set->keys, words, count * sizeof(*words));
    if (text)
        put_bytes(&set->keys, text, strlen(text) + 1);
    return number_key(set, start, ret_is_new);
}

void intern_clear(struct intern *set)
{
    free(set->index.slots);
    free(set->keys.data);
    free(set->ends.items);
    *set = (struct intern){0};
}
