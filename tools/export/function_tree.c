#include "tools/export/function_tree.h"

#include "schema/base/hash.h"

static bool is_call(const uint32_t *number, const struct function_tree *tree, uint32_t parent,
                    uint32_t site)
{
    const struct call *call = &tree->calls.items[*number];
    return call->parent == parent && call->site.site == site;
}

static bool add_call(struct function_tree *tree, uint32_t parent, const struct swept_frame *site,
                     uint32_t *ret)
{
    *ret = (uint32_t)tree->calls.count;
    if (*ret == INT32_MAX ||
        !vec_push(&tree->calls, (struct call){site[0], site[1].function, .parent = parent}))
        return false;
    struct call *calls = tree->calls.items;
    *(calls[parent].last_child ? &calls[calls[parent].last_child].next_sibling
                               : &calls[parent].first_child) = *ret;
    calls[parent].last_child = *ret;
    return true;
}

/* Most calls have a few children, which are searched in turn. Any more are in the index. */
static bool find_call(struct function_tree *tree, uint32_t parent, const struct swept_frame *site,
                      uint32_t *ret)
{
    enum { FEW = 8 };
    unsigned seen = 0;
    for (*ret = tree->calls.items[parent].first_child; *ret && seen < FEW;
         *ret = tree->calls.items[*ret].next_sibling, seen++)
        if (tree->calls.items[*ret].site.site == site->site)
            return true;
    if (seen < FEW)
        return add_call(tree, parent, site, ret);
    uint64_t hash = hash_mix(0, (uint64_t)parent << 32 | site->site);
    const uint32_t *known = hash_table_find(&tree->index, hash, is_call, tree, parent, site->site);
    if (known)
        *ret = *known;
    return known || (add_call(tree, parent, site, ret) && hash_table_add(&tree->index, hash, *ret));
}

static bool add_range(struct function_tree *tree, uint32_t number, uint64_t start)
{
    struct call *call = &tree->calls.items[number];
    uint32_t range = (uint32_t)tree->ranges.count;
    if (range == INT32_MAX || !vec_push(&tree->ranges, (struct call_range){.start = start}))
        return false;
    *(call->last_range ? &tree->ranges.items[call->last_range].next : &call->first_range) = range;
    call->last_range = range;
    return true;
}

static bool start_tree(struct function_tree *tree, const struct swept_row *row)
{
    tree->address = row->function_address;
    return vec_push(&tree->calls, (struct call){.function = row->frames[0].function}) &&
           vec_push(&tree->ranges, (struct call_range){0});
}

bool tree_add_row(struct function_tree *tree, const struct swept_row *row)
{
    if (!tree->calls.count && !start_tree(tree, row))
        return false;
    const struct swept_frame *leaf = &row->frames[row->depth - 1];
    struct tree_line line = {
        row->addresses.first, row->addresses.last + 1,    leaf->file, leaf->line, leaf->column,
        leaf->discriminator,  (uint32_t)tree->calls.count};
    bool is_adjacent =
        tree->lines.count && tree->lines.items[tree->lines.count - 1].end == line.start;
    uint32_t kept = is_adjacent ? MIN(row->shared + 1, MIN(tree->depth, row->depth)) : 0;
    for (uint32_t level = kept; level < row->depth; level++)
        if ((level && !find_call(tree, tree->open[level - 1], &row->frames[level - 1],
                                 &tree->open[level])) ||
            !add_range(tree, tree->open[level], line.start))
            return false;
    tree->depth = row->depth;
    for (uint32_t level = 0; level < row->depth; level++)
        tree->ranges.items[tree->calls.items[tree->open[level]].last_range].end = line.end;
    tree->has_places |= line.file || line.line;
    return vec_push(&tree->lines, line);
}

uint32_t tree_next_call(const struct function_tree *tree, uint32_t call, uint32_t *depth)
{
    const struct call *calls = tree->calls.items;
    if (calls[call].first_child) {
        ++*depth;
        return calls[call].first_child;
    }
    for (; call && !calls[call].next_sibling; --*depth)
        call = calls[call].parent;
    return calls[call].next_sibling;
}

void tree_reset(struct function_tree *tree)
{
    tree->calls.count = tree->ranges.count = tree->lines.count = 0;
    tree->has_places = false;
    hash_table_clear(&tree->index);
}

void tree_clear(struct function_tree *tree)
{
    hash_table_clear(&tree->index);
    free(tree->calls.items);
    free(tree->ranges.items);
    free(tree->lines.items);
}
