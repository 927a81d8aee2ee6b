#include "schema/base/intern.h"

#include "schema/base/hash.h"

static bool has_key(const uint32_t *number, const struct intern *set, struct bytes key)
{
    return bytes_equal(intern_key(set, *number), key);
}

/* The key is already at the end of `keys`, from `start` on, and stays there if it is new. */
static uint32_t number_key(struct intern *set, size_t start, bool *ret_is_new)
{
    *ret_is_new = false;
    bool is_whole = buffer_reserve(&set->keys, 0) && !set->keys.failed;
    size_t end = set->keys.size;
    set->keys.size = start;
    set->keys.failed = false;
    if (!is_whole)
        return 0;
    struct bytes key = {set->keys.data + start, end - start};
    uint64_t hash = hash64(key.data, key.size, 0);
    const uint32_t *known = hash_table_find(&set->index, hash, has_key, set, key);
    if (known)
        return *known;
    uint32_t number = (uint32_t)set->ends.count + 1;
    if (!vec_reserve(&set->ends, number) || !hash_table_add(&set->index, hash, number))
        return 0;
    set->ends.items[set->ends.count++] = end;
    set->keys.size = end;
    *ret_is_new = true;
    return number;
}

uint32_t intern_add(struct intern *set, struct bytes key, bool *ret_is_new)
{
    size_t start = set->keys.size;
    put_bytes(&set->keys, key.data, key.size);
    return number_key(set, start, ret_is_new);
}

uint32_t intern_find(const struct intern *set, struct bytes key)
{
    const uint32_t *known =
        hash_table_find(&set->index, hash64(key.data, key.size, 0), has_key, set, key);
    return known ? *known : 0;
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
    hash_table_clear(&set->index);
    free(set->keys.data);
    free(set->ends.items);
    *set = (struct intern){0};
}
