/* All that a layer says, whether it comes from a binary or from a stored layer. Entries are known
 * by their ranks in sorted order, and files by 1 more. */
#pragma once

#include "ingest/unwind/reader.h"
#include "schema/blocks/directory.h"
#include "schema/blocks/function_block.h"
#include "schema/blocks/symbol_block.h"

/* Rows of a stretch start within this of each other, and so do the stretches of a block. */
#define MAX_REACH INT32_MAX

/* A block ends after a stretch that is this long, wherever its other cuts are. */
enum { STRETCH_MAX_ROWS = 4096 };

/* Consecutive rows of one function. */
struct code_stretch {
    uint64_t start, end;
    uint64_t offset; /* of its start in the function */
    uint32_t function, row_count;
};

/* The sites are outermost first. */
typedef void row_taker(void *context, uint64_t length, const uint32_t *sites, uint32_t depth);

struct entry_list {
    struct function *items; /* sorted by name, then by declaration */
    size_t count;
};

struct layer_contents {
    /* The encoder sets their numbers and symbol blocks. */
    struct entry_list files, functions;
    const struct stored_symbol *symbols;
    size_t symbol_count;
    const struct code_stretch *stretches; /* in address order */
    size_t stretch_count;
    /* Give each row of a stretch to `take`. Any thread may call it. */
    void (*read_rows)(const void *owner, size_t stretch, row_taker *take, void *context);
    const void *owner;
    keyed_blocks *unwind;            /* finished; the encoder takes their bytes */
    const struct directory *outline; /* segments, sections, fingerprint and missing parts */
};
