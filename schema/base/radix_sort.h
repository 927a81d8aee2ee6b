/* DEFINE_RADIX_SORT(name, type, key) defines `static void name(type *items, type *scratch, size_t
 * count)`, a stable sort by `uint64_t key(const type *)`, for many items whose keys differ in few
 * bits. `scratch` has room for as many items. With DEFINE_SORT in its place, a warm batch of
 * 200,000 addresses in libjvm takes 13% longer. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { RADIX_BITS = 11, RADIX = 1 << RADIX_BITS };

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DEFINE_RADIX_SORT(name, type, key)                                                         \
    static void name(type *items, type *scratch, size_t count)                                     \
    {                                                                                              \
        uint64_t varying = 0;                                                                      \
        for (size_t i = 1; i < count; i++)                                                         \
            varying |= key(&items[i]) ^ key(items);                                                \
        type *from = items, *to = scratch;                                                         \
        while (varying) {                                                                          \
            int shift = __builtin_ctzll(varying);                                                  \
            size_t starts[RADIX + 1] = {0};                                                        \
            for (size_t i = 0; i < count; i++)                                                     \
                starts[(key(&from[i]) >> shift) % RADIX + 1]++;                                    \
            for (size_t digit = 1; digit < RADIX; digit++)                                         \
                starts[digit] += starts[digit - 1];                                                \
            for (size_t i = 0; i < count; i++)                                                     \
                to[starts[(key(&from[i]) >> shift) % RADIX]++] = from[i];                          \
            varying &= ~((uint64_t)(RADIX - 1) << shift);                                          \
            to = from;                                                                             \
            from = from == items ? scratch : items;                                                \
        }                                                                                          \
        if (from != items)                                                                         \
            memcpy(items, from, count * sizeof(type));                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)
