/* cmocka, and random numbers that are the same in every run. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>
#undef fail /* schema/base/error.h has its own */

#define TEST(name) static void name(void **state __attribute__((unused)))

/* xorshift64 */
static inline uint64_t random_bits(void)
{
    static uint64_t bits = 0x5eed5eed5eed5eed;
    bits ^= bits << 13;
    bits ^= bits >> 7;
    return bits ^= bits << 17;
}

static inline uint32_t random_below(uint64_t limit)
{
    return (uint32_t)((random_bits() >> 8) % limit);
}

/* A number below 2^width whose own width is uniform. */
static inline uint64_t random_number(unsigned width)
{
    unsigned shift = 63 - random_below(width);
    return random_bits() >> shift;
}
