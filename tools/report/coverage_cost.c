/* From a profile's call tree to the self and total cost of each line. */
#include "tools/report/coverage.h"
#include "tools/report/tree.h"

struct walk {
    struct coverage *coverage;
    const struct profile *profile;
    const char *exe; /* hex, or NULL */
    struct line_cost elsewhere;
};

/* *ret is NULL if the node has no line, or is of another build than --exe. */
static bool line_of_node(struct walk *walk, const struct tree_node *node, struct covered_line **ret)
{
    const struct profile *profile = walk->profile;
    const struct profile_frame *frame = &profile->frames.items[node->frame];
    const char *build =
        profile->modules.items[profile->functions.items[frame->function].module].build_id;
    *ret = NULL;
    if (!frame->file || !frame->line || (walk->exe && (!build || strcmp(build, walk->exe) != 0)))
        return true;
    const char *file = coverage_file(walk->coverage, frame->file);
    *ret = file ? coverage_line(walk->coverage, file, frame->line) : NULL;
    return *ret;
}

static void add_cost(struct line_cost *cost, int64_t hits, int64_t weight)
{
    cost->hits += hits;
    cost->weight += weight;
}

/* A line that is on a stack several times counts once. */
static bool enter(struct walk *walk, const struct tree_node *node)
{
    struct covered_line *line;
    if (!line_of_node(walk, node, &line))
        return false;
    add_cost(line ? &line->self : &walk->elsewhere, node->self_hits, node->self_weight);
    if (line && !line->depth++)
        add_cost(&line->total, node->total_hits, node->total_weight);
    return true;
}

static bool leave(struct walk *walk, const struct tree_node *node)
{
    struct covered_line *line;
    if (!line_of_node(walk, node, &line))
        return false;
    if (line)
        line->depth--;
    return true;
}

static bool walk_tree(struct walk *walk, const call_tree *tree)
{
    for (struct tree_walk step = {0}; tree_step(tree, &step);)
        if (!(step.leaving ? leave : enter)(walk, &tree->items[step.node]))
            return false;
    return true;
}

bool coverage_add_costs(struct coverage *coverage, const struct report *report,
                        struct line_cost *ret_elsewhere, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    struct walk walk = {coverage, &report->profile,
                        .exe = report->exe.size ? build_id_format(&report->exe, hex) : NULL};
    call_tree tree = {0};
    bool ok = tree_build(&report->profile, TREE_BY_LINE, &tree) && walk_tree(&walk, &tree);
    free(tree.items);
    *ret_elsewhere = walk.elsewhere;
    return ok || fail_nomem(error);
}
