#include "tools/export/slice_code.h"

#include "tools/export/dwarf_units.h"

struct walk {
    const struct slices *slices;
    struct slice *slice;
    struct code_sweep sweep;
    struct unit_writer units;
    struct function_tree tree;
    bool is_cold; /* the rows are of the cold part of the tree's function */
};

/* The use of the symbol that has the function's name and address, or NULL. */
static struct symbol_use *use_of(const struct walk *walk, const char *name)
{
    const struct symbol_sweep *sweep = &walk->slice->symbols;
    for (size_t i = vec_count_up_to(&sweep->symbols, walk->tree.address);
         i-- && sweep->symbols.items[i].address == walk->tree.address;)
        if (sweep->symbols.items[i].kind != SYMBOL_DATA &&
            !strcmp(swept_name(sweep, &sweep->symbols.items[i]), name))
            return &walk->slice->uses[i];
    return NULL;
}

/* What a symbol says as well is left to it. So is a function that goes on after another's code,
 * since the offsets in a DIE count from its own start. */
static void flush(struct walk *walk)
{
    struct function_tree *tree = &walk->tree;
    if (!tree->calls.count)
        return;
    const struct swept_function *function =
        &walk->sweep.functions.items[tree->calls.items[0].function];
    const struct call_range *range = first_range(tree, tree->calls.items);
    struct symbol_use *use = function->linkage_name ? use_of(walk, function->linkage_name) : NULL;
    if (use)
        use->reach = MAX(use->reach, range->end);
    bool is_plain = tree->calls.count == 1 && !function->decl_line && !function->decl_file;
    bool is_symbol = is_plain && (function->linkage_name
                                      ? use && (!tree->has_places || range->start != tree->address)
                                      : tree->has_places);
    if (!is_symbol || tree->has_places)
        units_add(&walk->units, tree, !is_symbol);
    tree_reset(tree);
}

static bool take_row(void *context, const struct swept_row *row, struct error *error)
{
    struct walk *walk = context;
    struct function_tree *tree = &walk->tree;
    if (row->addresses.last == UINT64_MAX)
        return fail(error, FAULT_INVALID,
                    "its code reaches the last address, which DWARF cannot say");
    /* Two ranges that touch would be one, with the offsets of the first. */
    bool is_own_part = walk->is_cold && tree_is_of(tree, row) && tree->has_places &&
                       row->function_address != first_range(tree, tree->calls.items)->end;
    if (!is_own_part && !tree_goes_on(tree, row)) {
        flush(walk);
        if (walk->is_cold)
            units_skip(&walk->units);
    }
    return tree_add_row(tree, row) || fail_nomem(error);
}

static void skip(struct walk *walk)
{
    flush(walk);
    units_skip(&walk->units);
}

/* All in the window but the cold parts. */
static bool visit_hot(struct walk *walk, struct interval window, struct error *error)
{
    const cold_parts *cold = &walk->slices->by_start;
    size_t next = vec_count_up_to(cold, window.first);
    for (next -= next && cold->items[next - 1].end > window.first;
         next < cold->count && cold->items[next].start <= window.last; next++) {
        const struct cold_part *part = &cold->items[next];
        if (part->start > window.first &&
            !code_sweep_visit(&walk->sweep, (struct interval){window.first, part->start - 1},
                              take_row, walk, error))
            return false;
        skip(walk);
        if (part->end > window.last)
            return true;
        window.first = part->end;
    }
    return code_sweep_visit(&walk->sweep, window, take_row, walk, error);
}

static bool visit_cold(struct walk *walk, const struct cold_part *part, struct error *error)
{
    bool had_calls = walk->tree.calls.count;
    uint64_t address = walk->tree.address;
    walk->is_cold = true;
    bool ok = code_sweep_visit(&walk->sweep, (struct interval){part->start, part->end - 1},
                               take_row, walk, error);
    walk->is_cold = false;
    if (had_calls && walk->tree.address == address)
        flush(walk);
    else
        skip(walk);
    return ok;
}

static bool visit_slice(struct walk *walk, struct error *error)
{
    const cold_parts *cold = &walk->slices->by_owner;
    struct interval left = walk->slice->addresses;
    for (size_t i = 0; i < cold->count; i++) {
        const struct cold_part *part = &cold->items[i];
        uint64_t last = part->owner_end - 1;
        if (last < walk->slice->addresses.first || last > left.last)
            continue;
        if ((last >= left.first && !visit_hot(walk, (struct interval){left.first, last}, error)) ||
            !visit_cold(walk, part, error))
            return false;
        left.first = part->owner_end;
    }
    return left.first > left.last || visit_hot(walk, left, error);
}

bool slice_write_code(struct engine *engine, const struct build_key *key,
                      const struct target *target, const struct slices *slices, struct slice *slice,
                      struct error *error)
{
    struct walk *walk = calloc(1, sizeof(*walk));
    if (!walk ||
        !(slice->uses = array_create(slice->symbols.symbols.count, sizeof(*slice->uses)))) {
        free(walk);
        return fail_nomem(error);
    }
    walk->slices = slices;
    walk->slice = slice;
    walk->sweep.engine = engine;
    walk->sweep.key = *key;
    walk->sweep.is_exact = true;
    units_start(&walk->units, target, &walk->sweep, &slice->piece);
    bool ok = visit_slice(walk, error);
    if (ok)
        flush(walk);
    units_finish(&walk->units);
    tree_clear(&walk->tree);
    code_sweep_clear(&walk->sweep);
    free(walk);
    return ok;
}
