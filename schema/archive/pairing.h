/* Which block of a similar layer each block of a new one resembles, by their directories alone. */
#pragma once

#include "schema/blocks/directory.h"

#define NO_PARTNER UINT32_MAX

/* Indexes into the base's blocks, of the same kind: the likeliest first, and then NO_PARTNER. */
struct partners {
    uint32_t indexes[3];
};

/* One for each block of a known kind, which the caller frees. NULL when memory runs out. Both
 * layers are packed. */
struct partners *partners_find(const struct directory *layer, const struct directory *base);
