#include "tools/report/tree.h"

#include "schema/base/hash.h"
#include "tools/report/profile_compare.h"

struct builder {
    const struct profile *profile;
    enum tree_key key;
    call_tree *tree;
    uint32_t *ranks; /* by function: the place of its name among all */
    hash_index nodes;
    uint32_t *rooted; /* by frame: its node in a stack that has no caller, or 0 */
    VEC(uint32_t) chain;
};

static int compare_names(const void *left, const void *right, void *context)
{
    const struct profile_function *functions = context;
    const struct profile_function *a = &functions[*(const uint32_t *)left],
                                  *b = &functions[*(const uint32_t *)right];
    return COMPARE(a->order, b->order) ?: strcmp(a->name, b->name);
}

/* Names are long and alike, so they are compared once. */
static bool rank_names(struct builder *builder)
{
    const struct profile_function *functions = builder->profile->functions.items;
    size_t count = builder->profile->functions.count;
    uint32_t *order = array_create(count, sizeof(*order));
    if (!order)
        return false;
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), compare_names, (void *)functions);
    for (uint32_t i = 1; i < count; i++)
        builder->ranks[order[i]] = builder->ranks[order[i - 1]] +
                                   (functions[order[i]].name != functions[order[i - 1]].name);
    free(order);
    return true;
}

struct node_key {
    uint64_t function, line;
    const char *file;
};

static struct node_key key_of(const struct builder *builder, uint32_t index)
{
    const struct profile_frame *frame = &builder->profile->frames.items[index];
    if (builder->key == TREE_BY_NAME)
        return (struct node_key){.function = builder->ranks[frame->function]};
    uint64_t function =
        (uint64_t)frame->function << 1 | (frame_is_inlined(frame) && !builder->profile->has_base);
    if (builder->key == TREE_BY_FUNCTION)
        return (struct node_key){.function = function};
    return (struct node_key){function, frame->line, frame->file};
}

static bool is_child(const uint32_t *number, const struct builder *builder, uint32_t parent,
                     struct node_key wanted)
{
    const struct tree_node *node = &builder->tree->items[*number];
    struct node_key key = key_of(builder, node->frame);
    return node->parent == parent && key.function == wanted.function && key.line == wanted.line &&
           key.file == wanted.file;
}

/* The child of `parent` for a frame, or 0 when memory runs out. */
static uint32_t descend(struct builder *builder, uint32_t parent, uint32_t frame)
{
    struct node_key key = key_of(builder, frame);
    uint64_t hash =
        hash_mix(hash_mix(key.line << 32 | parent, 0), key.function + (uintptr_t)key.file);
    const uint32_t *known = hash_table_find(&builder->nodes, hash, is_child, builder, parent, key);
    if (!known && vec_push(builder->tree, (struct tree_node){parent, .frame = frame}))
        known = hash_table_add(&builder->nodes, hash, (uint32_t)builder->tree->count - 1);
    return known ? *known : 0;
}

/* The node of an innermost frame that `caller` calls, or 0 when memory runs out. */
static uint32_t add_frames(struct builder *builder, uint32_t caller, uint32_t frame)
{
    for (; frame != NO_FRAME && (caller || !builder->rooted[frame]);
         frame = builder->profile->frames.items[frame].outer)
        if (!vec_push(&builder->chain, frame))
            return 0;
    uint32_t node = frame == NO_FRAME ? caller : builder->rooted[frame];
    while (builder->chain.count) {
        frame = builder->chain.items[--builder->chain.count];
        if (!(node = descend(builder, node, frame)))
            return 0;
        if (!caller)
            builder->rooted[frame] = node;
    }
    return node;
}

static bool add_stacks(struct builder *builder, uint32_t *ends)
{
    const struct profile *profile = builder->profile;
    for (size_t i = 0; i < profile->stacks.count; i++) {
        const struct profile_stack *stack = &profile->stacks.items[i];
        ends[i] = add_frames(builder, stack->caller == NO_CALLER ? 0 : ends[stack->caller],
                             profile->locations.items[stack->location].frame);
        if (!ends[i])
            return false;
        struct tree_node *node = &builder->tree->items[ends[i]];
        if (stack->is_base) {
            node->self_base += compared_cost(profile, stack->hits, stack->weight);
        } else {
            node->self_hits += stack->hits;
            node->self_weight += stack->weight;
        }
    }
    return true;
}

static int compare_siblings(const void *left, const void *right, void *context)
{
    const struct builder *builder = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct tree_node *nodes = builder->tree->items;
    const struct profile_frame *x = &builder->profile->frames.items[nodes[a].frame],
                               *y = &builder->profile->frames.items[nodes[b].frame];
    return COMPARE(builder->ranks[x->function], builder->ranks[y->function])
               ?: COMPARE(x->line, y->line) ?: COMPARE(a, b);
}

static bool sort_children(struct builder *builder, struct tree_node *parent)
{
    struct tree_node *nodes = builder->tree->items;
    for (uint32_t child = parent->first_child; child; child = nodes[child].next_sibling)
        if (!vec_push(&builder->chain, child))
            return false;
    if (builder->chain.count > 1)
        qsort_r(builder->chain.items, builder->chain.count, sizeof(uint32_t), compare_siblings,
                builder);
    for (parent->first_child = 0; builder->chain.count;) {
        uint32_t child = builder->chain.items[--builder->chain.count];
        nodes[child].next_sibling = parent->first_child;
        parent->first_child = child;
    }
    return true;
}

static bool link_nodes(struct builder *builder)
{
    struct tree_node *nodes = builder->tree->items;
    for (uint32_t i = (uint32_t)builder->tree->count - 1; i; i--) {
        struct tree_node *node = &nodes[i], *parent = &nodes[node->parent];
        parent->total_hits += node->total_hits += node->self_hits;
        parent->total_weight += node->total_weight += node->self_weight;
        parent->total_base += node->total_base += node->self_base;
        node->next_sibling = parent->first_child;
        parent->first_child = i;
        if (!sort_children(builder, node))
            return false;
    }
    return sort_children(builder, nodes);
}

bool tree_build(const struct profile *profile, enum tree_key key, call_tree *ret)
{
    *ret = (call_tree){0};
    struct builder builder = {profile, key, ret,
                              array_create(profile->functions.count, sizeof(uint32_t)),
                              .rooted = array_create(profile->frames.count, sizeof(uint32_t))};
    uint32_t *ends = array_create(profile->stacks.count, sizeof(*ends));
    bool ok = ends && builder.ranks && builder.rooted && vec_push(ret, (struct tree_node){0}) &&
              rank_names(&builder) && add_stacks(&builder, ends) && link_nodes(&builder);
    free(ends);
    free(builder.ranks);
    free(builder.rooted);
    free(builder.chain.items);
    hash_table_clear(&builder.nodes);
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
