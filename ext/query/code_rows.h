/* A build's code in address order, as the lookup would answer it: each layer shows only where the
 * richer ones have nothing. */
#pragma once

#include "ext/query/search.h"
#include "schema/blocks/code_block.h"

/* Both ends belong to it, so it can hold the last address. Empty if first > last. */
struct interval {
    uint64_t first, last;
};

#define ALL_ADDRESSES ((struct interval){0, UINT64_MAX})

static inline struct interval interval_meet(struct interval a, struct interval b)
{
    return (struct interval){MAX(a.first, b.first), MIN(a.last, b.last)};
}

/* The addresses for which a code or symbol block answers: up to the next one's first. */
struct interval block_interval(const struct directory *directory, enum block_kind kind,
                               uint32_t number);

struct code_row {
    struct view view;
    size_t rank; /* of the layer */
    struct interval addresses;
    uint64_t function_address; /* from where the outermost function's offsets count */
    const struct code_stack *stack;
};

typedef bool row_visitor(void *context, const struct code_row *row, struct error *error);

/* For a build_reader: visit, whole, each row that has an address in `window`. */
bool code_rows_visit(struct engine *engine, const struct build *build, struct interval window,
                     row_visitor *visitor, void *context, struct error *error);
