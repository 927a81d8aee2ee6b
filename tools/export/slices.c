#include "tools/export/slices.h"

#include "ext/query/code_sweep.h"

/* Each slice reads again the functions that are inlined everywhere, so they are few. */
enum { LEAST_BLOCKS = 16, MOST_SLICES = 8 };

static bool note_function(void *context, const struct swept_row *row, struct error *error)
{
    (void)error;
    uint64_t *cut = context;
    *cut = MIN(*cut, row->function_address);
    return true;
}

bool slices_cut(const struct export_source *source, struct slices *ret, struct error *error)
{
    const struct build_outline *outline = source->outline;
    size_t blocks = outline->block_starts.count,
           count = MIN(MAX(blocks / LEAST_BLOCKS, 1), MOST_SLICES);
    struct code_sweep sweep = {source->handles[0]->engine,
                               .key = build_key_of(&outline->record.id)};
    *ret = (struct slices){0};
    bool ok = vec_push(&ret->all, (struct slice){.addresses = ALL_ADDRESSES}) || fail_nomem(error);
    for (size_t i = 1; ok && i < count; i++) {
        uint64_t cut = outline->block_starts.items[blocks * i / count];
        struct interval *last = &ret->all.items[ret->all.count - 1].addresses;
        ok = code_sweep_visit(&sweep, (struct interval){cut, cut}, note_function, &cut, error);
        if (!ok || cut <= last->first)
            continue;
        last->last = cut - 1;
        ok = vec_push(&ret->all, (struct slice){.addresses = {cut, UINT64_MAX}}) ||
             fail_nomem(error);
    }
    code_sweep_clear(&sweep);
    return ok;
}

/* The cold parts that wait for their functions, by name. Namesakes pair off in address order. */
struct pairing {
    struct intern names;
    VEC(uint32_t) firsts, lasts; /* by name: positions among the parts, plus 1 */
    VEC(uint32_t) nexts;         /* by part, likewise */
    cold_parts parts;
};

static bool add_part(struct pairing *pairing, const struct swept_symbol *symbol, struct bytes owner)
{
    bool is_new;
    uint32_t name = intern_add(&pairing->names, owner, &is_new),
             position = (uint32_t)pairing->parts.count + 1;
    if (!name || !vec_push(&pairing->nexts, 0) ||
        !vec_push(&pairing->parts,
                  (struct cold_part){symbol->address, symbol->address + symbol->size, 0}))
        return false;
    if (is_new)
        return vec_push(&pairing->firsts, position) && vec_push(&pairing->lasts, position);
    pairing->nexts.items[pairing->lasts.items[name - 1] - 1] = position;
    pairing->lasts.items[name - 1] = position;
    return true;
}

/* gcc's are "f.cold", and before version 9 "f.cold.3". */
static bool visit_symbol(struct pairing *pairing, const struct swept_symbol *symbol,
                         const char *name, bool seeks_owners)
{
    const char *mark = strstr(name, ".cold");
    if (symbol->kind != SYMBOL_FUNCTION || !symbol->size ||
        symbol->address + symbol->size < symbol->address || seeks_owners == (mark != NULL))
        return true;
    if (mark) {
        bool is_apart = !pairing->parts.count ||
                        pairing->parts.items[pairing->parts.count - 1].end <= symbol->address;
        return !is_apart || add_part(pairing, symbol,
                                     (struct bytes){(const uint8_t *)name, (size_t)(mark - name)});
    }
    uint32_t number = intern_find(&pairing->names, bytes_of_string(name));
    uint32_t *first = number ? &pairing->firsts.items[number - 1] : NULL;
    if (first && *first) {
        pairing->parts.items[*first - 1].owner_end = symbol->address + symbol->size;
        *first = pairing->nexts.items[*first - 1];
    }
    return true;
}

static bool visit_symbols(const struct slices *slices, struct pairing *pairing, bool seeks_owners)
{
    for (size_t i = 0; i < slices->all.count; i++) {
        const struct symbol_sweep *sweep = &slices->all.items[i].symbols;
        for (size_t k = 0; k < sweep->symbols.count; k++)
            if (!visit_symbol(pairing, &sweep->symbols.items[k],
                              swept_name(sweep, &sweep->symbols.items[k]), seeks_owners))
                return false;
    }
    return true;
}

static int compare_owners(const void *left, const void *right)
{
    const struct cold_part *a = left, *b = right;
    return COMPARE(a->owner_end, b->owner_end) ?: COMPARE(a->start, b->start);
}

bool slices_pair_cold_parts(struct slices *slices)
{
    struct pairing pairing = {0};
    bool ok = visit_symbols(slices, &pairing, false) &&
              (!pairing.parts.count || visit_symbols(slices, &pairing, true));
    for (size_t i = 0; ok && i < pairing.parts.count; i++) {
        struct cold_part part = pairing.parts.items[i];
        ok = !part.owner_end ||
             (vec_push(&slices->by_start, part) && vec_push(&slices->by_owner, part));
    }
    vec_sort(&slices->by_owner, compare_owners);
    intern_clear(&pairing.names);
    free(pairing.firsts.items);
    free(pairing.lasts.items);
    free(pairing.nexts.items);
    free(pairing.parts.items);
    return ok;
}

void slices_clear(struct slices *slices)
{
    for (size_t i = 0; i < slices->all.count; i++) {
        symbol_sweep_clear(&slices->all.items[i].symbols);
        free(slices->all.items[i].uses);
        piece_clear(&slices->all.items[i].piece);
    }
    free(slices->all.items);
    free(slices->by_start.items);
    free(slices->by_owner.items);
}
