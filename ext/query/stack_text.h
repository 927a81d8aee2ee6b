/* The ways in which a tracer writes a stack into a column. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"

typedef VEC(uint64_t) address_stack;

/* Both append. Text is a JSON array of numbers or of hex strings, or hex words. A blob has 64-bit
 * words in little-endian order. Messages name the word. */
bool stack_from_text(struct bytes text, address_stack *ret, struct error *error);
bool stack_from_blob(struct bytes blob, address_stack *ret, struct error *error);

/* Whether a floating-point number is whole, and too small to have lost a bit. */
static inline bool real_to_address(double real, uint64_t *ret)
{
    if (!(real > -0x1p53 && real < 0x1p53))
        return false;
    *ret = (uint64_t)(int64_t)real;
    return (double)(int64_t)real == real;
}
