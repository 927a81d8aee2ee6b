/* Numbers distinct keys from 1, in the order in which they come. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/hash_table.h"
#include "schema/base/vec.h"

/* A zeroed one is empty. */
struct intern {
    hash_index index;
    struct buffer keys;
    VEC(size_t) ends;
};

/* The key's number, or 0 when memory runs out. The key is copied. */
uint32_t intern_add(struct intern *set, struct bytes key, bool *ret_is_new);

/* The key's number, or 0 if it has none. */
uint32_t intern_find(const struct intern *set, struct bytes key);

/* intern_add() for some words followed by a text, which may be NULL. */
uint32_t intern_words(struct intern *set, const uint64_t *words, size_t count, const char *text,
                      bool *ret_is_new);

/* Valid until the next key is added. */
static inline struct bytes intern_key(const struct intern *set, uint32_t number)
{
    size_t start = number > 1 ? set->ends.items[number - 2] : 0;
    return (struct bytes){set->keys.data + start, set->ends.items[number - 1] - start};
}

void intern_clear(struct intern *set);
