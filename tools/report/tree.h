/* A profile's call tree by function, with inlined frames as calls of their own. */
#pragma once

#include "tools/report/profile.h"

/* Node 0 is the root, which has no frame. A parent comes before its children. */
struct tree_node {
    uint32_t parent, first_child, next_sibling; /* 0 for none; children are sorted by name */
    uint32_t frame; /* one of the profile's that it stands for: gives the function */
    int64_t self_hits, total_hits, self_weight, total_weight;
    int64_t self_base, total_base; /* in the measure that is compared */
};

typedef VEC(struct tree_node) call_tree;

/* What makes two frames under one parent the same node. */
enum tree_key {
    TREE_BY_NAME,     /* the function's name alone */
    TREE_BY_FUNCTION, /* the function, and unless builds are compared, whether it is inlined */
    TREE_BY_LINE,     /* those, the file and the line */
};

/* False when memory runs out. Free ret->items either way. Trees can be very deep: do not recurse.
 */
bool tree_build(const struct profile *profile, enum tree_key key, call_tree *ret);

/* Zero it. Each step enters or leaves a node other than the root, depth first. */
struct tree_walk {
    uint32_t node;
    bool leaving;
};

/* False at the end. */
bool tree_step(const call_tree *tree, struct tree_walk *walk);
