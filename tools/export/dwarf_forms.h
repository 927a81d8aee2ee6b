/* The kinds of DIE that an export has. Whoever writes one puts its attributes in the order given
 * here. */
#pragma once

#include "schema/base/bytes.h"

enum die_kind {
    DIE_UNIT,      /* language, ranges, line table, base address, producer, name */
    DIE_NAMESPACE, /* name */
    DIE_ORIGIN,    /* [name, linkage name], [file], [line] */
    DIE_FUNCTION,  /* origin, ranges or start and size */
    DIE_CALL,      /* the same, and [file], line, column, [discriminator] */
    DIE_KINDS
};

enum die_flags {
    HAS_CHILDREN = 1,
    HAS_FILE = 2,
    HAS_RANGES = 4,
    HAS_DISCRIMINATOR = 8,
    HAS_NAME = HAS_RANGES, /* of an origin */
    HAS_LINE = HAS_DISCRIMINATOR,
    DIE_FLAG_SETS = 16
};

static inline uint8_t die_code(enum die_kind kind, unsigned flags)
{
    return (uint8_t)(1 + (unsigned)kind * DIE_FLAG_SETS + flags);
}

/* The contents of .debug_abbrev. */
void put_abbreviations(struct buffer *out);
