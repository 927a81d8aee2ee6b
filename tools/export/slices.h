/* A build's addresses, cut into slices that threads take one at a time. The cuts depend on the
 * build alone, so the output does not depend on the threads. */
#pragma once

#include "ext/query/symbol_sweep.h"
#include "tools/export/dwarf_piece.h"
#include "tools/export/export.h"

/* What the code of a slice shows about one of its symbols. */
struct symbol_use {
    uint64_t reach; /* the end of the code that goes by its name; 0 if there is none */
};

/* A function's second range, which the compiler has moved out of its way. */
struct cold_part {
    uint64_t start, end;
    uint64_t owner_end; /* of the function's own symbol */
};

typedef VEC(struct cold_part) cold_parts;

struct slice {
    struct interval addresses;
    struct symbol_sweep symbols;
    struct symbol_use *uses; /* by symbol */
    struct dwarf_piece piece;
};

struct slices {
    VEC(struct slice) all;
    cold_parts by_start, by_owner;
};

/* Cut them, between functions. Clear them even after a failure. */
bool slices_cut(const struct export_source *source, struct slices *ret, struct error *error);

/* Once all have their symbols. False when memory runs out. */
bool slices_pair_cold_parts(struct slices *slices);

void slices_clear(struct slices *slices);
