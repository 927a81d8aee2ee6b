/* The code blocks of format 2. docs/format-packed.md specifies them. */
#pragma once

#include "schema/blocks/code_block.h"
#include "schema/blocks/packed_block.h"

/* A row begins with one of these. Those from OP_BACK on give the stack of an earlier row of the
 * part, and those from OP_CHANGE on are pops * 8 + pushes. */
enum {
    OP_REPEAT,
    OP_GAP,
    OP_PLAIN_PART, /* at a function's start, with one frame */
    OP_PART,
    OP_BACK,
    NEAREST_BACK = 2,
    FURTHEST_BACK = 13,
    OP_CHANGE = OP_BACK + FURTHEST_BACK - NEAREST_BACK + 1,
    MANY_LEVELS = 7,
    OP_END = OP_CHANGE + 64,
};

static inline enum row_class class_of_op(unsigned op)
{
    if (op >= OP_CHANGE)
        return ROW_STEP + ((op - OP_CHANGE) % 8 != 0) + 2 * (op - OP_CHANGE >= 8);
    if (op >= OP_BACK)
        return op == OP_BACK ? ROW_BACK : ROW_FAR_BACK;
    return op == OP_GAP ? ROW_GAP : ROW_PART;
}

/* For a pushed site, with that many more to come. */
static inline unsigned site_code(uint64_t left)
{
    return CODE_SITE + 1 + (unsigned)MIN(left, 2);
}

/* Decode one piece as a block, which starts where the piece does. It may end after the row that has
 * the offset `last` from there. */
enum fault packed_code_decode_piece(const struct packed_block *block, const struct codebook *book,
                                    uint32_t piece, uint64_t last, struct code_builder *builder,
                                    void **ret, size_t *ret_size);

enum fault packed_code_decode(const struct packed_block *block, const struct codebook *book,
                              struct code_builder *builder, void **ret, size_t *ret_size);
