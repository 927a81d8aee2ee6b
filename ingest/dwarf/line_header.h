/* The header of a line table: how to run its program, and its files. */
#pragma once

#include "ingest/dwarf/sections.h"
#include "ingest/dwarf/units.h"

struct line_file {
    const char *name; /* NULL for an index that is not in use */
    uint32_t directory;
    uint32_t id; /* in the model, once it has been asked for */
};

/* Zero it before reading into it. */
struct line_header {
    struct encoding encoding;
    uint8_t instruction_size, operations_per_instruction, line_range, opcode_base;
    int8_t line_base;
    struct bytes operand_counts;
    struct reader program;
    const char *compilation_directory; /* may be NULL */
    VEC(const char *) directories;
    VEC(struct line_file) files; /* by the numbers that rows and DIEs use */
};

/* `shared` has the strings of the dwz file. */
enum fault line_header_read(const struct debug_bytes *bytes, const struct debug_bytes *shared,
                            uint64_t offset, uint8_t address_size, struct line_header *ret);
void line_header_clear(struct line_header *header);

/* A file as DW_LNE_define_file and the header before DWARF 5 give it. False when memory runs out.
 */
bool line_header_add_file(struct line_header *header, const char *name, struct reader *reader);

/* Replace `ret` with a file's whole path. */
void line_header_path(const struct line_header *header, const struct line_file *file,
                      struct buffer *ret);
