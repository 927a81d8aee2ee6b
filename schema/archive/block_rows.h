/* The rows of symlite_blocks that make up one block: a whole row, a short chain of differences from
 * it, and perhaps an alias. */
#pragma once

#include "schema/archive/statement.h"

enum { MOST_DIFFERENCES = 16 };

/* The bytes are valid until the next call or the end of the read. */
struct block_rows {
    struct bytes block; /* unchecked; empty if the rows give none */
    int64_t holder;     /* the row that an alias of it, or a difference from it, would name */
    unsigned differences;
    int64_t root; /* the whole row, which may be the holder */
    struct bytes root_block;
};

bool block_rows_read(struct archive *archive, int64_t id, struct block_rows *ret,
                     struct error *error);
