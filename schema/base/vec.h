/* Growable arrays. A zeroed one is empty; free(v.items) releases it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* `items` is the address of the vector's pointer. On failure the vector is unchanged. */
bool vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* Spelled with the type, since the size of an item that is a pointer looks like a slip. */
#define VEC_ITEM_SIZE(v) sizeof(__typeof__((v)->items[0]))

/* Both yield false when memory runs out. */
#define vec_reserve(v, n)                                                                          \
    ((n) <= (v)->capacity || vec_grow(&(v)->items, &(v)->capacity, (n), VEC_ITEM_SIZE(v)))
#define vec_push(v, ...)                                                                           \
    (vec_reserve(v, (v)->count + 1) && ((v)->items[(v)->count] = (__VA_ARGS__), ++(v)->count))

/* qsort, which must not be given the NULL of an empty vector. */
#define vec_sort(v, compare)                                                                       \
    ((v)->count ? qsort((v)->items, (v)->count, sizeof((v)->items[0]), compare) : (void)0)

/* Zeroed memory for `count` items; NULL means failure even when `count` is 0. */
static inline void *array_create(size_t count, size_t item_size)
{
    return calloc(count ? count : 1, item_size);
}

/* How many of the items have a key of at most `key`. Each item begins with its uint64_t key, and
 * they are sorted by it. */
static inline size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t key)
{
    size_t low = 0;
    while (count) {
        size_t half = count / 2;
        bool above = *(const uint64_t *)((const char *)items + (low + half) * item_size) <= key;
        low = above ? low + count - half : low;
        count = half;
    }
    return low;
}
#define vec_count_up_to(v, key) count_up_to((v)->items, (v)->count, sizeof((v)->items[0]), key)

/* A list of strings that it owns. */
typedef VEC(char *) strings;

/* Append a formatted string. */
bool strings_add(strings *list, const char *format, ...) __attribute__((format(printf, 2, 3)));
void strings_sort(strings *list);
void strings_sort_unique(strings *list);
/* Whether some string is in both. */
bool strings_share(const strings *a, const strings *b);
/* Free the strings and the list, and leave it empty. */
void strings_clear(strings *list);
