#include "tools/report/top_rows.h"

#include <math.h>

#include "schema/base/intern.h"
#include "tools/report/tree.h"

double share_of_profile(const struct profile *profile, int64_t hits, int64_t weight)
{
    if (profile->has_base ? profile->compares_weights : profile->weight > 0)
        return (double)weight / (double)MAX(profile->weight, 1);
    return (double)hits / (double)MAX(profile->hits, 1);
}

double share_of_base(const struct profile *profile, int64_t cost)
{
    return (double)cost / (double)MAX(profile->base_cost, 1);
}

struct table {
    const struct report *report;
    const call_tree *tree;
    top_rows *rows;
    struct intern keys;
    struct top_row slices; /* a row with only those that the walk is in */
    size_t depth;
    uint32_t slice_node; /* the innermost */
};

/* NULL when memory runs out. */
static struct top_row *row_of(struct table *table, const struct profile_frame *frame)
{
    const struct report *report = table->report;
    const struct profile_function *function = &report->profile.functions.items[frame->function];
    struct top_row fresh = table->slices;
    if (!function->slice) {
        fresh.function = function;
        fresh.file = report->by_line ? frame->file : function->file;
        fresh.line = report->by_line ? frame->line : function->decl_line;
    }
    const uint64_t key[] = {(uint64_t)frame->function << 32 | fresh.line, (uintptr_t)fresh.file,
                            table->slice_node};
    bool is_new;
    uint32_t number = intern_words(&table->keys, key, COUNT_OF(key), NULL, &is_new);
    return number && (!is_new || vec_push(table->rows, fresh)) && table->rows->items
               ? &table->rows->items[number - 1]
               : NULL;
}

static void add_node(struct top_row *row, const struct tree_node *node)
{
    row->self_hits += row->function ? node->self_hits : node->total_hits;
    row->self_weight += row->function ? node->self_weight : node->total_weight;
    row->self_base += row->function ? node->self_base : node->total_base;
    if (row->open++)
        return;
    row->total_hits += node->total_hits;
    row->total_weight += node->total_weight;
    row->total_base += node->total_base;
}

/* False when memory runs out. */
static bool take_step(struct table *table, struct tree_walk walk)
{
    const struct report *report = table->report;
    const struct tree_node *node = &table->tree->items[walk.node];
    const struct profile_function *function = function_of_frame(&report->profile, node->frame);
    if (function->slice && walk.leaving) {
        table->slices.slices[--table->depth] = NULL;
        return true;
    }
    if (function->slice) {
        table->slices.slices[table->depth++] = function;
        table->slices.order = function->slice == SLICE_TIME ? function->order : table->slices.order;
        table->slice_node = walk.node;
    }
    if (report->by_slices_alone ? !function->slice || report->slices[table->depth]
                                : function->slice)
        return true;
    struct top_row *row = row_of(table, &report->profile.frames.items[node->frame]);
    if (row && walk.leaving)
        row->open--;
    else if (row)
        add_node(row, node);
    return row;
}

static int compare_names(const struct top_row *a, const struct top_row *b)
{
    for (size_t i = 0; a->slices[i] && b->slices[i]; i++)
        if (a->slices[i] != b->slices[i])
            return strcmp(a->slices[i]->name, b->slices[i]->name);
    if (!a->function)
        return 0;
    return strcmp(a->function->name, b->function->name) ?: strcmp(a->file ?: "", b->file ?: "") ?: COMPARE(a->line, b->line) ?: COMPARE(a->function, b->function);
}

static int compare_rows(const void *left, const void *right)
{
    const struct top_row *a = left, *b = right;
    return COMPARE(a->order, b->order) ?: COMPARE(fabs(b->self_change), fabs(a->self_change)) ?: COMPARE(fabs(b->total_change), fabs(a->total_change))
           ?: COMPARE(b->self_weight, a->self_weight) ?: COMPARE(b->self_hits, a->self_hits)
           ?: COMPARE(b->total_weight, a->total_weight) ?: COMPARE(b->total_hits, a->total_hits) ?: compare_names(a, b);
}

bool top_rows_make(const struct report *report, top_rows *ret)
{
    const struct profile *profile = &report->profile;
    call_tree tree = {0};
    struct table table = {report, &tree, .rows = ret};
    bool ok = tree_build(profile, report->by_line ? TREE_BY_LINE : TREE_BY_FUNCTION, &tree);
    for (struct tree_walk walk = {0}; ok && tree_step(&tree, &walk);)
        ok = take_step(&table, walk);
    intern_clear(&table.keys);
    free(tree.items);
    for (size_t i = 0; profile->has_base && i < ret->count; i++) {
        struct top_row *row = &ret->items[i];
        row->self_change = share_of_profile(profile, row->self_hits, row->self_weight) -
                           share_of_base(profile, row->self_base);
        row->total_change = share_of_profile(profile, row->total_hits, row->total_weight) -
                            share_of_base(profile, row->total_base);
    }
    vec_sort(ret, compare_rows);
    return ok;
}
