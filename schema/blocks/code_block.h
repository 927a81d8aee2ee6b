/* Code blocks map addresses to call stacks. docs/format-blocks.md specifies their columns.
 *
 * A block is a run of rows that covers addresses without holes. A row names no file or line. It has
 * a function and a stack of site numbers, outermost first: each is an index into the sites of the
 * function at that level (function_block.h), and each but the last is an inlined call, whose callee
 * is the next level. A row is stored as a change to the stack of the row before. */
#pragma once

#include "schema/blocks/block.h"

enum { CODE_BLOCK_ROWS = 4096, CODE_BLOCK_MAX_ROWS = 65535, CODE_BUCKETS = 512 };

/* Zero it, set `packer`, and add rows. Each must start within 4 GiB of the first. */
struct code_writer {
    struct packer *packer;
    uint32_t rows, parts, pushes;
    uint32_t function;
    uint32_t depth; /* 0 before a part's first row */
    uint32_t stack[INLINE_MAX_DEPTH];
};

void code_writer_gap(struct code_writer *writer, uint64_t length);
/* Start a part. At least one row must follow. */
void code_writer_part(struct code_writer *writer, uint32_t function, uint64_t offset);
void code_writer_row(struct code_writer *writer, uint64_t length, const uint32_t *sites,
                     uint32_t depth);
enum fault code_writer_finish(struct code_writer *writer, struct buffer *ret);

/* What a code block says about one address. */
struct code_stack {
    uint32_t function;
    uint64_t function_offset;
    uint32_t depth;
    uint32_t sites[INLINE_MAX_DEPTH]; /* innermost first */
};

struct code_block;

/* Like every decoder, gives one allocation for free() and its size. */
enum fault code_block_decode(struct reader *columns, void **ret, size_t *ret_size);

/* `offset` counts from the block's start. False if no function is there. */
bool code_block_find(const struct code_block *block, uint64_t offset, struct code_stack *ret);

/* Offsets from the block's start. Both ends belong to it. */
struct code_span {
    uint64_t first, last;
};

/* Rows by number. All that lies beyond the block's end is one more, a gap. */
uint32_t code_block_seek(const struct code_block *block, uint64_t offset);

/* False for a gap, which has no stack. The function offset is that of the row's start. */
bool code_block_row(const struct code_block *block, uint32_t number, struct code_span *ret_span,
                    struct code_stack *ret);
