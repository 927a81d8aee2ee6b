/* Writing the code blocks of format 2. */
#pragma once

#include "schema/blocks/packed_code.h"
#include "schema/blocks/packed_writer.h"

/* Zero it, and add rows. Each must start within 4 GiB of the first. It reuses its memory from block
 * to block. */
struct code_writer {
    VEC(struct written_row) rows;
    VEC(uint32_t) sites; /* the rows' stacks */
    uint32_t function;
    uint64_t offset; /* in that, of the next row */
    bool starts_part;
    bool failed; /* for want of memory */
};

void code_writer_gap(struct code_writer *writer, uint64_t length);
/* Start a part. At least one row must follow. */
void code_writer_part(struct code_writer *writer, uint32_t function, uint64_t offset);
/* The sites are outermost first. */
void code_writer_row(struct code_writer *writer, uint64_t length, const uint32_t *sites,
                     uint32_t depth);
enum fault code_writer_finish(struct code_writer *writer, struct packed_writer *out,
                              struct buffer *ret);
void code_writer_clear(struct code_writer *writer);
