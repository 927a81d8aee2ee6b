/* DEFINE_SORT(name, type, before) defines `static void name(type *items, size_t count)`, an
 * introsort with `before(const type *, const type *)` inlined. It is not stable and allocates
 * nothing. It is for where qsort() shows in a profile: with qsort() in its place, ingesting vmlinux
 * takes 8% more instructions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DEFINE_SORT(name, type, before)                                                            \
    static inline void name##_swap(type *a, type *b)                                               \
    {                                                                                              \
        type held = *a;                                                                            \
        *a = *b;                                                                                   \
        *b = held;                                                                                 \
    }                                                                                              \
    static void name##_sift(type *items, size_t at, size_t count)                                  \
    {                                                                                              \
        for (size_t child; (child = 2 * at + 1) < count; at = child) {                             \
            child += child + 1 < count && before(&items[child], &items[child + 1]);                \
            if (!before(&items[at], &items[child]))                                                \
                break;                                                                             \
            name##_swap(&items[at], &items[child]);                                                \
        }                                                                                          \
    }                                                                                              \
    static void name##_heap(type *items, size_t count)                                             \
    {                                                                                              \
        for (size_t i = count / 2; i--;)                                                           \
            name##_sift(items, i, count);                                                          \
        while (--count) {                                                                          \
            name##_swap(&items[0], &items[count]);                                                 \
            name##_sift(items, 0, count);                                                          \
        }                                                                                          \
    }                                                                                              \
    static size_t name##_split(type *items, size_t count)                                          \
    {                                                                                              \
        type *low = items, *middle = items + count / 2, *high = items + count - 1;                 \
        if (before(middle, low))                                                                   \
            name##_swap(middle, low);                                                              \
        if (before(high, middle))                                                                  \
            name##_swap(high, middle);                                                             \
        if (before(middle, low))                                                                   \
            name##_swap(middle, low);                                                              \
        for (type pivot = *middle;; name##_swap(low, high)) {                                      \
            while (before(++low, &pivot))                                                          \
                continue;                                                                          \
            while (before(&pivot, --high))                                                         \
                continue;                                                                          \
            if (low >= high)                                                                       \
                return (size_t)(low - items);                                                      \
        }                                                                                          \
    }                                                                                              \
    static void name##_within(type *items, size_t count, unsigned depth)                           \
    {                                                                                              \
        for (; count > 20 && depth; depth--) {                                                     \
            size_t left = name##_split(items, count);                                              \
            name##_within(items + left, count - left, depth - 1);                                  \
            count = left;                                                                          \
        }                                                                                          \
        if (count > 20) {                                                                          \
            name##_heap(items, count);                                                             \
            return;                                                                                \
        }                                                                                          \
        for (size_t i = 1, k; i < count; i++) {                                                    \
            type held = items[i];                                                                  \
            for (k = i; k && before(&held, &items[k - 1]); k--)                                    \
                items[k] = items[k - 1];                                                           \
            items[k] = held;                                                                       \
        }                                                                                          \
    }                                                                                              \
    static void name(type *items, size_t count)                                                    \
    {                                                                                              \
        size_t sorted = 1;                                                                         \
        while (sorted < count && !before(&items[sorted], &items[sorted - 1]))                      \
            sorted++;                                                                              \
        if (sorted < count)                                                                        \
            name##_within(items, count, 48);                                                       \
    }
// NOLINTEND(bugprone-macro-parentheses)
