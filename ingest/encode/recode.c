#include "ingest/encode/recode.h"

/* Entries in sorted order, and the way from their stored numbers to that. */
struct ranked {
    VEC(struct function) entries;
    uint32_t *ranks; /* plus 1; 0 for an unused number */
    size_t numbers;
};

struct stretch_rows {
    const struct code_block *block;
    uint32_t first;
};

struct recoding {
    struct layer_reader *layer;
    struct ranked files, functions;
    struct site *sites;
    VEC(struct stored_symbol) symbols;
    VEC(struct code_stretch) stretches;
    VEC(struct stretch_rows) rows; /* for each of those */
    keyed_blocks unwind;
};

static bool read_entries(struct layer_reader *layer, enum block_kind kind, struct ranked *ret,
                         struct error *error)
{
    ret->numbers = directory_numbers(layer->directory, kind);
    ret->ranks = array_create(ret->numbers, sizeof(*ret->ranks));
    if (!ret->ranks)
        return fail_nomem(error);
    for (uint32_t nth = 0; nth < directory_count(layer->directory, kind); nth++) {
        const struct function_block *block =
            layer_reader_block(layer, kind, directory_by_name(layer->directory, kind, nth), error);
        if (!block)
            return false;
        for (size_t i = 0; i < block->count; i++) {
            uint32_t *rank = &ret->ranks[block->functions[i].number];
            if (*rank)
                return layer_reader_damaged(layer, error);
            if (!vec_push(&ret->entries, block->functions[i]))
                return fail_nomem(error);
            *rank = (uint32_t)ret->entries.count;
        }
    }
    return true;
}

/* Each replaces a stored number. False if there is no such entry. */
static bool rank_function(const struct recoding *work, uint32_t *number)
{
    uint32_t rank = *number < work->functions.numbers ? work->functions.ranks[*number] : 0;
    *number = rank - 1;
    return rank;
}

static bool rank_file(const struct recoding *work, uint32_t *file)
{
    if (!*file)
        return true;
    *file = *file <= work->files.numbers ? work->files.ranks[*file - 1] : 0;
    return *file;
}

static bool rank_sites(struct recoding *work, struct error *error)
{
    struct function *entries = work->functions.entries.items;
    size_t total = 0;
    for (size_t i = 0; i < work->functions.entries.count; i++)
        total += entries[i].site_count;
    struct site *site = work->sites = array_create(total, sizeof(*site));
    if (!site)
        return fail_nomem(error);
    for (size_t i = 0; i < work->functions.entries.count; i++) {
        const struct site *stored = entries[i].sites;
        entries[i].sites = site;
        bool fits = rank_file(work, &entries[i].decl_file);
        for (uint32_t k = 0; fits && k < entries[i].site_count; k++, site++) {
            *site = stored[k];
            fits = rank_file(work, &site->file) &&
                   (site->callee == NO_CALLEE || rank_function(work, &site->callee));
        }
        if (!fits)
            return layer_reader_damaged(work->layer, error);
    }
    return true;
}

static bool stack_is_sound(const struct recoding *work, const struct code_stack *stack)
{
    uint32_t rank = stack->function;
    for (uint32_t depth = stack->depth; depth--;) {
        if (rank >= work->functions.entries.count)
            return false;
        const struct function *function = &work->functions.entries.items[rank];
        if (stack->sites[depth] >= function->site_count)
            return false;
        rank = function->sites[stack->sites[depth]].callee;
    }
    return true;
}

static bool continues(const struct code_stretch *last, const struct code_stretch *row)
{
    return last->end == row->start && last->function == row->function &&
           last->start - last->offset == row->start - row->offset &&
           last->row_count < STRETCH_MAX_ROWS && row->start - last->start <= MAX_REACH;
}

static bool add_row(struct recoding *work, struct stretch_rows at, struct code_stretch row)
{
    size_t count = work->stretches.count;
    if (!count || !at.first || !continues(&work->stretches.items[count - 1], &row))
        return vec_push(&work->stretches, row) && vec_push(&work->rows, at);
    struct code_stretch *last = &work->stretches.items[count - 1];
    last->end = row.end;
    last->row_count++;
    return true;
}

static bool read_code(struct recoding *work, uint32_t number, struct error *error)
{
    struct interval own = block_interval(work->layer->directory, BLOCK_CODE, number);
    const struct code_block *block = layer_reader_block(work->layer, BLOCK_CODE, number, error);
    if (!block)
        return false;
    struct code_stack stack;
    struct code_span span;
    for (uint32_t i = 0; i < code_block_seek(block, UINT64_MAX); i++) {
        if (!code_block_row(block, i, &span, &stack))
            continue;
        size_t count = work->stretches.count;
        struct code_stretch row = {own.first + span.first, own.first + span.last + 1,
                                   stack.function_offset, .row_count = 1};
        if (span.last > own.last - own.first || row.end <= row.start ||
            (count && row.start < work->stretches.items[count - 1].end) ||
            !rank_function(work, &stack.function) || !stack_is_sound(work, &stack))
            return layer_reader_damaged(work->layer, error);
        row.function = stack.function;
        if (!add_row(work, (struct stretch_rows){block, i}, row))
            return fail_nomem(error);
    }
    return true;
}

static void read_rows(const void *owner, size_t stretch, row_taker *take, void *context)
{
    const struct recoding *work = owner;
    struct stretch_rows rows = work->rows.items[stretch];
    struct code_stack stack;
    struct code_span span;
    uint32_t sites[INLINE_MAX_DEPTH];
    for (uint32_t i = 0; i < work->stretches.items[stretch].row_count; i++) {
        code_block_row(rows.block, rows.first + i, &span, &stack);
        for (uint32_t k = 0; k < stack.depth; k++)
            sites[k] = stack.sites[stack.depth - 1 - k];
        take(context, span.last - span.first + 1, sites, stack.depth);
    }
}

static bool read_symbols(struct recoding *work, uint32_t number, struct error *error)
{
    const struct symbol_block *block =
        layer_reader_block(work->layer, BLOCK_SYMBOLS, number, error);
    if (!block)
        return false;
    for (size_t i = 0; i < block->count; i++) {
        struct stored_symbol symbol = block->symbols[i];
        size_t count = work->symbols.count;
        if (!rank_function(work, &symbol.name) ||
            (count && symbol.address < work->symbols.items[count - 1].address))
            return layer_reader_damaged(work->layer, error);
        if (!vec_push(&work->symbols, symbol))
            return fail_nomem(error);
    }
    return true;
}

static bool read_unwind(struct recoding *work, uint32_t number, struct error *error)
{
    const struct directory *directory = work->layer->directory;
    uint64_t key = directory->blocks[directory->first[BLOCK_UNWIND] + number].key;
    if (!vec_push(&work->unwind, (struct keyed_block){.key = key}))
        return fail_nomem(error);
    return layer_reader_copy(work->layer, BLOCK_UNWIND, number, &work->unwind.items[number].bytes,
                             error);
}

/* They are made anew, and read only for what a later release may have put there. */
static bool read_postings(struct recoding *work, uint32_t number, struct error *error)
{
    if (!layer_reader_block(work->layer, BLOCK_POSTINGS, number, error))
        return false;
    layer_reader_release(work->layer, BLOCK_POSTINGS, number);
    return true;
}

static bool read_layer(struct recoding *work, struct error *error)
{
    static bool (*const readers[BLOCK_KINDS])(struct recoding *, uint32_t,
                                              struct error *) = {[BLOCK_CODE] = read_code,
                                                                 [BLOCK_SYMBOLS] = read_symbols,
                                                                 [BLOCK_UNWIND] = read_unwind,
                                                                 [BLOCK_POSTINGS] = read_postings};
    if (!read_entries(work->layer, BLOCK_FILES, &work->files, error) ||
        !read_entries(work->layer, BLOCK_FUNCTIONS, &work->functions, error) ||
        !rank_sites(work, error))
        return false;
    for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++)
        for (uint32_t i = 0; readers[kind] && i < directory_count(work->layer->directory, kind);
             i++)
            if (!readers[kind](work, i, error))
                return false;
    return true;
}

static bool recode(const struct job *job, struct recoding *work, struct encoded_layer *ret,
                   struct error *error)
{
    if (work->layer->directory->has_additions)
        return true;
    if (!read_layer(work, error))
        return false;
    if (work->layer->decoder.met_additions)
        return true;
    struct layer_contents contents = {
        {work->files.entries.items, work->files.entries.count},
        {work->functions.entries.items, work->functions.entries.count},
        work->symbols.items,
        work->symbols.count,
        work->stretches.items,
        work->stretches.count,
        read_rows,
        work,
        &work->unwind,
        work->layer->directory};
    return layer_encode(job, &contents, ret, error);
}

bool layer_recode(const struct job *job, struct layer_reader *layer, struct encoded_layer *ret,
                  struct error *error)
{
    struct recoding work = {.layer = layer};
    bool ok = recode(job, &work, ret, error);
    free(work.files.entries.items);
    free(work.files.ranks);
    free(work.functions.entries.items);
    free(work.functions.ranks);
    free(work.sites);
    free(work.symbols.items);
    free(work.stretches.items);
    free(work.rows.items);
    for (size_t i = 0; i < work.unwind.count; i++)
        free(work.unwind.items[i].bytes.data);
    free(work.unwind.items);
    return ok;
}
