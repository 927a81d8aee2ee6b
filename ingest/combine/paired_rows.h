/* The code of two layers of one build, side by side. */
#pragma once

#include "schema/archive/layer_reader.h"

struct row_frame {
    uint32_t number; /* of its entry */
    const struct function *function;
    const struct site *site;
};

/* What one layer says of some addresses. */
struct layer_row {
    struct layer_reader *layer;
    uint32_t depth; /* 0 if it does not know them */
    uint64_t function_address;
    struct row_frame frames[INLINE_MAX_DEPTH]; /* outermost first */
};

/* Both rows hold from `start` to just before `end`. */
typedef bool row_pair_visitor(void *context, uint64_t start, uint64_t end,
                              const struct layer_row *a, const struct layer_row *b,
                              struct error *error);

/* Visit, in order, all addresses that either layer knows. */
bool rows_visit_pairs(struct layer_reader *a, struct layer_reader *b, row_pair_visitor *visitor,
                      void *context, struct error *error);

/* Positive if `a` tells more than `b`, negative if less. */
int row_compare(const struct layer_row *a, const struct layer_row *b);

struct rows_verdict {
    bool gains, loses; /* the first layer's DWARF tells more somewhere, and less somewhere */
    bool conflict;     /* they cannot both come from one version of the source */
};

bool rows_compare(struct layer_reader *a, struct layer_reader *b, struct rows_verdict *ret,
                  struct error *error);
