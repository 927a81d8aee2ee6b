/* What goes into which block of a layer, but for the postings. */
#pragma once

#include "ingest/encode/cuts.h"
#include "ingest/encode/entry_numbers.h"

/* Zero it. */
struct plan {
    struct entry_blocks files, functions;
    cut_list code, symbols;
    uint32_t *symbol_blocks; /* what the functions' lists point to */
};

/* Number the entries, and give them their symbol blocks. `base` may be NULL. */
bool plan_make(struct layer_contents *contents, struct layer_reader *base, struct plan *ret,
               struct error *error);
void plan_clear(struct plan *plan);
