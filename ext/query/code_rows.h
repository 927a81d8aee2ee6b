/* A build's code in address order, as the lookup would answer it: each layer shows only where the
 * richer ones have nothing. */
#pragma once

#include "ext/query/search.h"
#include "schema/blocks/code_block.h"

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
