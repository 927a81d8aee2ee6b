/* The rows of symlite_blocks that make up one block: a whole row, a difference from one, or an
 * alias of either. */
#pragma once

#include "schema/archive/statement.h"

/* The bytes are valid until the next call or the end of the read. */
struct block_rows {
    struct bytes block; /* unchecked; empty if the rows give none */
    int64_t holder;     /* the row that an alias of it would name */
    int64_t base;       /* the whole row, which may be the holder */
    struct bytes base_block;
};

bool block_rows_read(struct archive *archive, int64_t id, struct block_rows *ret,
                     struct error *error);
