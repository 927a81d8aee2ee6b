#include "ingest/encode/cuts.h"

/* Into equal parts, so that two blocks that have lost the cut between them are two again. */
static bool cut_evenly(const struct cut_item *items, size_t first, size_t end, uint64_t target,
                       cut_list *ret)
{
    uint64_t total = 0;
    for (size_t i = first; i < end; i++)
        total += items[i].weight;
    uint64_t parts = MAX((total + target / 2) / target, 1), share = total / parts + 1;
    uint64_t weight = 0, due = 0;
    for (size_t i = first; i < end; weight += items[i++].weight) {
        if (i > first && weight < due + (items[i].kind == CUT_POOR ? target / 2 : 0))
            continue;
        if (!vec_push(ret, i))
            return false;
        due = (weight + share / 2) / share * share + share;
    }
    return true;
}

/* Code that has gone leaves ever smaller blocks. */
static bool has_too_many_inherited(const struct cut_item *items, size_t count, uint64_t target)
{
    uint64_t total = 0, inherited = 0;
    for (size_t i = 0; i < count; i++) {
        total += items[i].weight;
        inherited += items[i].kind == CUT_INHERITED;
    }
    return inherited > 2 * total / target + 2;
}

bool cuts_choose(const struct cut_item *items, size_t count, uint64_t target, cut_list *ret)
{
    enum cut_kind kept = has_too_many_inherited(items, count, target) ? CUT_FORCED : CUT_INHERITED;
    ret->count = 0;
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && items[end].kind < kept;)
            end++;
        if (!cut_evenly(items, first, end, target, ret))
            return false;
    }
    return vec_push(ret, count);
}
