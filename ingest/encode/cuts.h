/* Where one block ends and the next begins. A build is cut where its base was, so that their blocks
 * hold the same things and differ little. */
#pragma once

#include "schema/base/vec.h"

/* Before an item. */
enum cut_kind {
    CUT_POOR, /* a later build could not find it again */
    CUT_GOOD,
    CUT_INHERITED,
    CUT_FORCED,
};

struct cut_item {
    uint32_t weight;
    enum cut_kind kind;
};

/* The first item of each block, and then the number of items. */
typedef VEC(size_t) cut_list;

/* Blocks weigh about `target`, and at most 2.25 times that and one item. False when memory runs
 * out. */
bool cuts_choose(const struct cut_item *items, size_t count, uint64_t target, cut_list *ret);

static inline uint32_t cuts_block_count(const cut_list *cuts)
{
    return (uint32_t)cuts->count - 1;
}
