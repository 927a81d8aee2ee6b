#include "ext/unwind/rule_lookup.h"

struct query {
    uint64_t address;
    struct found_rule *found;
};

void found_rule_clear(struct found_rule *found)
{
    item_release((struct item *)found->block);
    *found = (struct found_rule){0};
}

/* Narrow the found interval by one layer's row or gap. */
static bool read_layer(struct view view, const struct query *query, struct error *error)
{
    struct found_rule *found = query->found;
    const struct directory *directory = view.layer->directory;
    uint32_t before = (uint32_t)directory_blocks_up_to(directory, BLOCK_UNWIND, query->address);
    if (!before) {
        uint64_t first = directory->blocks[directory->first[BLOCK_UNWIND]].key;
        found->addresses.last = MIN(found->addresses.last, first - 1);
        return true;
    }
    struct block *block = view_block(view, BLOCK_UNWIND, before - 1, error);
    if (!block)
        return false;
    const struct unwind_block *table = block->decoded;
    struct interval own = block_interval(directory, BLOCK_UNWIND, before - 1);
    uint64_t offset = query->address - own.first;
    size_t count = count_up_to(table->rows, table->row_count, sizeof(*table->rows), offset);
    const struct unwind_row *row = &table->rows[count - 1];
    const struct unwind_function *function = &table->functions[row->function];
    struct interval addresses = {own.first + row->offset, count < table->row_count
                                                              ? own.first + row[1].offset - 1
                                                              : own.last};
    if (offset < function->end) {
        addresses.last = MIN(addresses.last, own.first + function->end - 1);
        found->rule = &table->rules[row->rule];
        found->machine = table->machine;
        found->function_start = own.first + function->start;
        found->function_end = own.first + function->end;
        found->block = block;
        item_hold(&block->item);
    } else {
        addresses.first = own.first + function->end;
    }
    found->addresses = interval_meet(found->addresses, addresses);
    return true;
}

/* The layers that were made from .eh_frame come first, as they would within one layer. */
static bool read_rule(struct engine *engine, struct build *build, void *context,
                      struct error *error)
{
    const struct query *query = context;
    struct found_rule *found = query->found;
    *found = (struct found_rule){build->layer_count > 0, .addresses = ALL_ADDRESSES};
    for (int64_t wanted = CONTENTS_EH_FRAME; wanted >= 0; wanted -= CONTENTS_EH_FRAME) {
        for (size_t i = 0; i < build->layer_count && !found->rule; i++) {
            struct layer *layer = build->layers[i];
            if ((layer->record.contents & CONTENTS_EH_FRAME) != wanted ||
                !directory_count(layer->directory, BLOCK_UNWIND))
                continue;
            found->has_eh_frame |= wanted != 0;
            if (!read_layer((struct view){engine, build, layer}, query, error))
                return false;
        }
    }
    return true;
}

bool rule_find(struct engine *engine, const struct build_key *key, uint64_t address,
               struct found_rule *found, struct error *error)
{
    found_rule_clear(found);
    return engine_read(engine, key, read_rule, &(struct query){address, found}, error);
}
