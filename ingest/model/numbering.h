/* Give the numbers under which files, functions and sites are stored. Only what some address or
 * symbol uses gets one, and none depends on which thread found what. */
#pragma once

#include "ingest/model/overlaps.h"

/* Rows of a stretch start within this of each other, and so do the stretches of a block. */
#define MAX_REACH INT32_MAX

/* Consecutive rows of one piece that answer for [start, end). */
struct stretch {
    uint64_t start, end;
    const struct piece *piece;
    const struct row *rows;
    uint32_t row_count;
};

/* A fragment's site, in stored numbers, and where to write its number within its function. */
struct site_use {
    struct site site;
    uint32_t slot;
};

struct numbering {
    struct code_map code_map; /* owns the pieces of the stretches */
    VEC(struct stretch) stretches;
    ranked_names files, functions; /* a function's `file` is now the stored number */
    size_t *first_slot;            /* of each fragment's sites */
    uint32_t *site_numbers;        /* by slot; filled in as the function blocks are written */
    struct site_use *uses;         /* by function: those of n start at first_use[n] */
    uint32_t *first_use;
    uint32_t *symbol_blocks; /* likewise, with repeats */
    uint32_t *first_symbol;
};

/* Most of this runs on one thread. It does not touch the unwind blocks, so another may set them
 * meanwhile. False when memory runs out. Clear the zeroed `ret` either way. */
bool numbering_make(struct model *model, struct numbering *ret);
void numbering_clear(struct numbering *numbering);
