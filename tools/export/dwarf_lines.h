/* The line table of one unit after another, in DWARF 5. */
#pragma once

#include "schema/base/intern.h"
#include "tools/export/function_tree.h"
#include "tools/export/target.h"

struct line_state {
    uint64_t address, end; /* of the last row */
    uint32_t file, line, column;
    bool is_open; /* a sequence is */
};

/* Zero it and set the first two. */
struct line_writer {
    const struct target *target;
    const struct code_sweep *sweep;
    VEC(uint32_t) files;   /* the sweep's numbers of the unit's files */
    VEC(uint32_t) numbers; /* by the sweep's number: the unit's, or 0 */
    struct buffer program;
    struct line_state state;
};

/* The unit's number for a file of the sweep, which may be the unknown one. */
uint32_t lines_file_number(struct line_writer *lines, uint32_t file);

void lines_add(struct line_writer *lines, const struct function_tree *tree);

/* Append the unit's table, and begin another. */
void lines_finish(struct line_writer *lines, struct buffer *out);

void lines_clear(struct line_writer *lines);
