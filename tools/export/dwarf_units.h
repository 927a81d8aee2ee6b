/* From one function after another to the units of a piece. The archive knows nothing of the
 * original units, so these are runs of neighbours, small enough that a reader needs little for one
 * address. */
#pragma once

#include "tools/export/dwarf_lines.h"
#include "tools/export/dwarf_names.h"
#include "tools/export/dwarf_piece.h"

struct origin {
    struct qualified_name name;
    uint32_t unit;   /* the last that has a DIE for it, from 1 */
    uint32_t offset; /* of that DIE */
};

struct unit_writer {
    const struct target *target;
    const struct code_sweep *sweep;
    struct dwarf_piece *piece;
    struct line_writer lines;
    struct dwarf_names names;
    VEC(struct origin) origins; /* by the sweep's numbers */

    uint32_t number; /* of the open unit, or the last */
    bool is_open, has_functions, is_joined;
    size_t start, row_count;
    uint32_t file; /* of its first function */
    uint8_t language;
    VEC(struct call_range) ranges;
    size_t main_range; /* the last of them that is no cold part */
};

void units_start(struct unit_writer *units, const struct target *target,
                 const struct code_sweep *sweep, struct dwarf_piece *piece);

/* Add the function's lines and, if `has_die`, the function itself. */
void units_add(struct unit_writer *units, const struct function_tree *tree, bool has_die);

/* Say that code of another unit may lie between the last function and the next. */
static inline void units_skip(struct unit_writer *units)
{
    units->is_joined = false;
}

/* The piece's sections tell whether memory ran out. */
void units_finish(struct unit_writer *units);
