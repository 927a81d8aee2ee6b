#include "ext/query/symbol_sweep.h"

#include "ext/engine/view.h"
#include "schema/base/intern.h"

struct pass {
    struct symbol_sweep *sweep;
    struct interval window;
    size_t rank, layer_count;
    uint32_t block;     /* the next of that layer */
    struct intern seen; /* with several layers: each symbol's address and name */
};

static bool add_symbol(struct pass *pass, const struct stored_symbol *stored,
                       const struct text *name)
{
    struct symbol_sweep *sweep = pass->sweep;
    bool is_new = true;
    if (pass->layer_count > 1 &&
        !intern_words(&pass->seen, &stored->address, 1, name->data, &is_new))
        return false;
    if (!is_new && pass->rank)
        return true;
    struct swept_symbol symbol = {stored->address, stored->size,    sweep->names.size,
                                  stored->kind,    stored->binding, (uint8_t)pass->rank};
    put_bytes(&sweep->names, name->data, name->size + (size_t)1);
    return !sweep->names.failed && vec_push(&sweep->symbols, symbol);
}

static bool read_symbols(struct pass *pass, struct view view, struct error *error)
{
    const struct block *block = view_block(view, BLOCK_SYMBOLS, pass->block, error);
    if (!block)
        return false;
    const struct symbol_block *table = block->decoded;
    for (size_t i = 0; i < table->count; i++) {
        const struct stored_symbol *stored = &table->symbols[i];
        if (stored->address < pass->window.first || stored->address > pass->window.last)
            continue;
        const struct entry *entry = view_entry(view, stored->name, error);
        if (!entry)
            return false;
        if (!add_symbol(pass, stored, &entry->name))
            return fail_nomem(error);
    }
    return true;
}

/* One block, so that no lock is held for long, and the cache can be trimmed. */
static bool read_block(struct engine *engine, struct build *build, void *context,
                       struct error *error)
{
    struct pass *pass = context;
    pass->layer_count = build->layer_count;
    if (pass->rank >= build->layer_count)
        return true;
    struct view view = {engine, build, build->layers[pass->rank]};
    const struct directory *directory = view.layer->directory;
    size_t before = pass->window.first
                        ? directory_blocks_up_to(directory, BLOCK_SYMBOLS, pass->window.first - 1)
                        : 0;
    pass->block = MAX(pass->block, (uint32_t)(before - (before > 0)));
    if (pass->block >= directory_blocks_up_to(directory, BLOCK_SYMBOLS, pass->window.last)) {
        pass->rank++;
        pass->block = 0;
        return true;
    }
    size_t count = pass->sweep->symbols.count;
    bool ok = read_symbols(pass, view, error);
    pass->sweep->symbols.count = ok ? pass->sweep->symbols.count : count;
    pass->block += ok;
    return ok;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct swept_symbol *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->name, b->name);
}

bool symbol_sweep_read(struct engine *engine, const struct build_key *key, struct interval window,
                       struct symbol_sweep *ret, struct error *error)
{
    struct pass pass = {ret, window, .layer_count = 1};
    bool ok = true;
    while (ok && pass.rank < pass.layer_count)
        ok = engine_read(engine, key, read_block, &pass, error);
    if (pass.layer_count > 1)
        vec_sort(&ret->symbols, compare_symbols);
    intern_clear(&pass.seen);
    return ok;
}

void symbol_sweep_clear(struct symbol_sweep *sweep)
{
    free(sweep->symbols.items);
    free(sweep->names.data);
}
