#include "ext/query/code_rows.h"

struct walk {
    struct engine *engine;
    const struct build *build;
    struct interval window;
    row_visitor *visitor;
    void *context;
    struct code_stack stack;
};

static bool visit_layer(struct walk *walk, size_t rank, struct interval hole, struct error *error);

static bool visit_block(struct walk *walk, size_t rank, uint32_t number, struct interval hole,
                        struct error *error)
{
    struct layer *layer = walk->build->layers[rank];
    struct interval own = block_interval(layer->directory, BLOCK_CODE, number);
    struct interval bounds = interval_meet(own, hole), wanted = interval_meet(bounds, walk->window);
    struct block *block =
        view_block((struct view){walk->engine, walk->build, layer}, BLOCK_CODE, number, error);
    if (!block)
        return false;
    struct code_row row = {{walk->engine, walk->build, layer}, rank, .stack = &walk->stack};
    struct code_span span;
    for (uint32_t i = code_block_seek(block->decoded, wanted.first - own.first);; i++) {
        bool is_code = code_block_row(block->decoded, i, &span, &walk->stack);
        if (span.first > wanted.last - own.first)
            return true;
        row.addresses = interval_meet(
            bounds, (struct interval){own.first + span.first,
                                      own.first + MIN(span.last, UINT64_MAX - own.first)});
        row.function_address = own.first + span.first - (is_code ? walk->stack.function_offset : 0);
        if (!(is_code ? walk->visitor(walk->context, &row, error)
                      : visit_layer(walk, rank + 1, row.addresses, error)))
            return false;
        if (row.addresses.last >= wanted.last)
            return true;
    }
}

/* `hole` is all that the richer layers leave open here. */
static bool visit_layer(struct walk *walk, size_t rank, struct interval hole, struct error *error)
{
    struct interval wanted = interval_meet(hole, walk->window);
    if (rank == walk->build->layer_count || wanted.first > wanted.last)
        return true;
    const struct directory *directory = walk->build->layers[rank]->directory;
    uint32_t count = directory_count(directory, BLOCK_CODE);
    uint32_t before = (uint32_t)directory_blocks_up_to(directory, BLOCK_CODE, wanted.first);
    struct interval lead = {0, count ? directory->blocks[0].key - 1 : UINT64_MAX};
    if (!before && !visit_layer(walk, rank + 1, interval_meet(hole, lead), error))
        return false;
    for (uint32_t i = before - (before > 0); i < count && directory->blocks[i].key <= wanted.last;
         i++)
        if (!visit_block(walk, rank, i, hole, error))
            return false;
    return true;
}

bool code_rows_visit(struct engine *engine, const struct build *build, struct interval window,
                     row_visitor *visitor, void *context, struct error *error)
{
    struct walk walk;
    walk.engine = engine;
    walk.build = build;
    walk.window = window;
    walk.visitor = visitor;
    walk.context = context;
    return visit_layer(&walk, 0, ALL_ADDRESSES, error);
}
