/* Give files and functions their ranks, and sites their numbers. Only what some address or
 * symbol uses gets one, and none depends on which thread found what. */
#pragma once

#include "ingest/encode/contents.h"
#include "ingest/model/overlaps.h"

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
    uint32_t *site_numbers;        /* by slot; filled in as the functions are gathered */
    struct site_use *uses;         /* by function: those of n start at first_use[n] */
    uint32_t *first_use;
};

/* This takes the sites out of the fragments. It does not touch the unwind blocks, so another may
 * set them meanwhile. False when memory runs out. Clear the zeroed `ret` either way. */
bool numbering_make(struct model *model, struct numbering *ret);
void numbering_clear(struct numbering *numbering);
