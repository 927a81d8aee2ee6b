#include "tools/filter/formats/markers.h"

/* Every line that a format reads has one of these, or follows one that has. With each go the places
 * of two of its bytes that are rare as a pair: only where both are found is the whole word
 * compared. */
#define MARKERS(X)                                                                                 \
    X("+0x", 0, 2)                                                                                 \
    X("+ 0x", 0, 3)                                                                                \
    X("[0x", 0, 2)                                                                                 \
    X(" pc ", 1, 2)                                                                                \
    X("{{{", 0, 2)                                                                                 \
    X("build-id", 0, 5)                                                                            \
    X("dumped core", 3, 7)                                                                         \
    X("Comm: ", 0, 4)                                                                              \
    X("Linux version ", 0, 4)                                                                      \
    X("segfault at", 2, 3)                                                                         \
    X("traps: ", 3, 5)                                                                             \
    X("Native frames:", 0, 4)                                                                      \
    X("Reading syms", 0, 9)                                                                        \
    X("Sanitizer:", 0, 6)                                                                          \
    X("runtime error:", 1, 13)

enum { LONGEST_MARKER = 14 };

static bool is_marker(const uint8_t *at, size_t left)
{
    bool found = false;
#define COMPARE_WORD(word, first, second)                                                          \
    found |= *at == (word)[0] && left >= sizeof(word) - 1 && !memcmp(at, word, sizeof(word) - 1);
    MARKERS(COMPARE_WORD)
    return found;
}

#define ADD_PAIR(word, first, second)                                                              \
    hits |= (*(const lanes *)(here + (first)) == (int8_t)(word)[first]) &                          \
            (*(const lanes *)(here + (second)) == (int8_t)(word)[second]);

/* The body of a search that looks at `width` places at once, and stops short of the text's end. */
#define SEARCH(width)                                                                              \
    typedef int8_t lanes __attribute__((vector_size(width), aligned(1), may_alias));               \
    typedef uint64_t words __attribute__((vector_size(width)));                                    \
    for (; at + (width) + LONGEST_MARKER <= text.size; at += (width)) {                            \
        const uint8_t *here = text.data + at;                                                      \
        lanes hits = {0};                                                                          \
        MARKERS(ADD_PAIR)                                                                          \
        uint64_t any = 0;                                                                          \
        for (size_t i = 0; i < (width) / 8; i++)                                                   \
            any |= ((words)hits)[i];                                                               \
        for (size_t i = 0; __builtin_expect(any != 0, 0) && i < (width); i++)                      \
            if (hits[i] && is_marker(here + i, LONGEST_MARKER))                                    \
                return at + i;                                                                     \
    }                                                                                              \
    return at

static size_t search_narrow(struct bytes text, size_t at)
{
    SEARCH(16);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static size_t search_wide(struct bytes text, size_t at)
{
    SEARCH(32);
}
#endif

/* Each search goes on where the last has stopped, and stops at once if that is a marker. */
size_t find_marker(struct bytes text)
{
    size_t at = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        at = search_wide(text, at);
#endif
    at = search_narrow(text, at);
    while (at < text.size && !is_marker(text.data + at, text.size - at))
        at++;
    return at;
}
