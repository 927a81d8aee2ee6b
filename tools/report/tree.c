#include "tools/report/tree.h"

#include "schema/base/intern.h"

struct builder {
    const struct profile *profile;
    enum tree_key key;
    call_tree *tree;
    struct intern nodes;
};

/* The child of `parent` for a frame, or 0 when memory runs out. */
static uint32_t descend(struct builder *builder, uint32_t parent, uint32_t index)
{
    const struct profile_frame *frame = &builder->profile->frames.items[index];
    uint64_t key[] = {(uint64_t)frame->line << 32 | parent,
                      (uint64_t)frame->function << 1 | frame->inlined, (uintptr_t)frame->file};
    if (builder->key != TREE_BY_LINE)
        key[0] = parent;
    if (builder->key == TREE_BY_NAME)
        key[1] = (uintptr_t)builder->profile->functions.items[frame->function].name;
    bool is_new;
    uint32_t node =
        intern_words(&builder->nodes, key, builder->key == TREE_BY_LINE ? 3 : 2, NULL, &is_new);
    return !is_new || vec_push(builder->tree, (struct tree_node){parent, .frame = index}) ? node
                                                                                          : 0;
}

static bool add_stacks(struct builder *builder, uint32_t *ends)
{
    const struct profile *profile = builder->profile;
    for (size_t i = 0; i < profile->stacks.count; i++) {
        const struct profile_stack *stack = &profile->stacks.items[i];
        const struct profile_location *location = &profile->locations.items[stack->location];
        uint32_t node = stack->caller == NO_CALLER ? 0 : ends[stack->caller];
        for (uint32_t k = location->frame_count; k--;)
            if (!(node = descend(builder, node, location->first_frame + k)))
                return false;
        ends[i] = node;
        builder->tree->items[node].self_hits += stack->hits;
        builder->tree->items[node].self_weight += stack->weight;
    }
    return true;
}

static int compare_siblings(const void *left, const void *right, void *context)
{
    const struct builder *builder = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct tree_node *nodes = builder->tree->items;
    if (nodes[a].parent != nodes[b].parent)
        return COMPARE(nodes[a].parent, nodes[b].parent);
    const struct profile_frame *x = &builder->profile->frames.items[nodes[a].frame],
                               *y = &builder->profile->frames.items[nodes[b].frame];
    const struct profile_function *functions = builder->profile->functions.items;
    return strcmp(functions[x->function].name, functions[y->function].name)
               ?: COMPARE(x->line, y->line) ?: COMPARE(a, b);
}

static bool link_nodes(struct builder *builder)
{
    struct tree_node *nodes = builder->tree->items;
    size_t count = builder->tree->count - 1;
    uint32_t *order = array_create(count, sizeof(*order));
    if (!order)
        return false;
    for (uint32_t i = (uint32_t)count; i; i--) {
        struct tree_node *node = &nodes[i];
        nodes[node->parent].total_hits += node->total_hits += node->self_hits;
        nodes[node->parent].total_weight += node->total_weight += node->self_weight;
        order[i - 1] = i;
    }
    qsort_r(order, count, sizeof(*order), compare_siblings, builder);
    for (size_t i = count; i--;) {
        struct tree_node *parent = &nodes[nodes[order[i]].parent];
        nodes[order[i]].next_sibling = parent->first_child;
        parent->first_child = order[i];
    }
    free(order);
    return true;
}

bool tree_build(const struct profile *profile, enum tree_key key, call_tree *ret)
{
    *ret = (call_tree){0};
    struct builder builder = {profile, key, .tree = ret};
    uint32_t *ends = array_create(profile->stacks.count, sizeof(*ends));
    bool ok = ends && vec_push(ret, (struct tree_node){0}) && add_stacks(&builder, ends) &&
              link_nodes(&builder);
    free(ends);
    intern_clear(&builder.nodes);
    return ok;
}

bool tree_step(const call_tree *tree, struct tree_walk *walk)
{
    const struct tree_node *node = &tree->items[walk->node];
    uint32_t next = walk->leaving ? node->next_sibling : node->first_child;
    if (next)
        *walk = (struct tree_walk){next, false};
    else
        *walk = (struct tree_walk){walk->leaving ? node->parent : walk->node, true};
    return walk->node;
}
