/* One function's code, gathered from the rows of a sweep: its ranges, its lines, and the tree of
 * the calls that were inlined into it. */
#pragma once

#include "ext/query/code_sweep.h"

/* It excludes its end. */
struct call_range {
    uint64_t start, end;
    uint32_t next; /* of the same call; 0 after the last */
};

/* Call 0 is the function itself. Links are 0 for none. */
struct call {
    struct swept_frame site; /* in its caller */
    uint32_t function;       /* the sweep's number */
    uint32_t parent, first_child, last_child, next_sibling;
    uint32_t first_range, last_range;
};

struct tree_line {
    uint64_t start, end;
    uint32_t file, line, column, discriminator;
    uint32_t first_call; /* the calls from this one to the next line's first start here */
};

/* A zeroed one is empty. */
struct function_tree {
    uint64_t address; /* from where its offsets count */
    VEC(struct call) calls;
    VEC(struct call_range) ranges;
    VEC(struct tree_line) lines;
    bool has_places; /* any file or line */

    hash_index index; /* of the calls, by parent and site, once there are many */
    uint32_t depth, open[INLINE_MAX_DEPTH]; /* the calls of the last row, outermost first */
};

static inline bool tree_is_of(const struct function_tree *tree, const struct swept_row *row)
{
    return tree->calls.count && tree->calls.items[0].function == row->frames[0].function;
}

/* Whether the row is the next one of the tree's own range. */
static inline bool tree_goes_on(const struct function_tree *tree, const struct swept_row *row)
{
    return tree_is_of(tree, row) && row->function_address == tree->address &&
           row->addresses.first == tree->lines.items[tree->lines.count - 1].end;
}

/* The tree must be empty or of the row's function, and the row the next that its sweep gave. False
 * when memory runs out. */
bool tree_add_row(struct function_tree *tree, const struct swept_row *row);

static inline const struct call_range *first_range(const struct function_tree *tree,
                                                   const struct call *call)
{
    return &tree->ranges.items[call->first_range];
}

/* NULL after the last. */
static inline const struct call_range *next_range(const struct function_tree *tree,
                                                  const struct call_range *range)
{
    return range->next ? &tree->ranges.items[range->next] : NULL;
}

/* The call after this one, parents first; 0 after the last. *depth follows it. */
uint32_t tree_next_call(const struct function_tree *tree, uint32_t call, uint32_t *depth);

/* Make it empty, and keep its memory. */
void tree_reset(struct function_tree *tree);
void tree_clear(struct function_tree *tree);
