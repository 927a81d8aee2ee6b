#include "ingest/model/contents.h"

#include "ingest/parallel.h"
#include "schema/base/sort.h"

struct gathering {
    const struct model *model;
    const struct numbering *numbering;
    struct entry_list files, functions;
    struct stored_symbol *symbols;
    struct code_stretch *stretches;
};

/* Source order makes small differences, here and between the rows that refer to the sites. */
static inline bool use_before(const struct site_use *left, const struct site_use *right)
{
    const struct site *a = &left->site, *b = &right->site;
    if (a->file != b->file)
        return a->file < b->file;
    if (a->line != b->line)
        return a->line < b->line;
    if (a->column != b->column)
        return a->column < b->column;
    if (a->discriminator != b->discriminator)
        return a->discriminator < b->discriminator;
    return a->callee < b->callee;
}

DEFINE_SORT(sort_uses, struct site_use, use_before)

/* Number a function's distinct sites. They take the memory of their uses. */
static struct function gather_function(const struct numbering *numbering, size_t rank)
{
    const struct name *name = numbering->functions.items[rank];
    struct site_use *uses = numbering->uses + numbering->first_use[rank], last = {0};
    size_t count = numbering->first_use[rank + 1] - numbering->first_use[rank];
    struct site *sites = &uses->site;
    struct function function = {name->text, sites, .name_size = name->size, .decl_file = name->file,
                                .decl_line = name->line};
    sort_uses(uses, count);
    for (size_t i = 0; i < count; i++) {
        struct site_use use = uses[i];
        if (!i || use_before(&last, &use))
            memcpy(&sites[function.site_count++], &use.site, sizeof(use.site));
        numbering->site_numbers[use.slot] = function.site_count - 1;
        last = use;
    }
    return function;
}

enum { TASK_FUNCTIONS = 1024 };

static bool gather_task(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker, (void)error;
    struct gathering *work = context;
    size_t end = MIN((task + 1) * TASK_FUNCTIONS, work->functions.count);
    for (size_t rank = task * TASK_FUNCTIONS; rank < end; rank++)
        work->functions.items[rank] = gather_function(work->numbering, rank);
    return true;
}

static void read_rows(const void *owner, size_t index, row_taker *take, void *context)
{
    const struct gathering *work = owner;
    const struct stretch *stretch = &work->numbering->stretches.items[index];
    uint16_t fragment = stretch->piece->fragment;
    const struct call *calls = work->model->fragments[fragment].calls.items;
    const uint32_t *numbers = work->numbering->site_numbers + work->numbering->first_slot[fragment];

    uint32_t stack[INLINE_MAX_DEPTH], *leaf = &stack[INLINE_MAX_DEPTH - 1], *bottom = leaf;
    for (uint32_t i = 0, stacked_call = 0; i < stretch->row_count; i++) {
        const struct row *row = &stretch->rows[i];
        if (row->call != stacked_call) {
            bottom = leaf;
            for (uint32_t call = stacked_call = row->call; call; call = calls[call - 1].parent)
                *--bottom = numbers[calls[call - 1].site];
        }
        *leaf = numbers[row->site];
        uint64_t end = i + 1 < stretch->row_count ? row[1].address : stretch->end;
        take(context, end - MAX(row->address, stretch->start), bottom,
             (uint32_t)(leaf - bottom) + 1);
    }
}

static void gather_code(struct gathering *work, struct encoded_layer *ret)
{
    const struct model *model = work->model;
    for (size_t i = 0; i < work->numbering->stretches.count; i++) {
        const struct stretch *stretch = &work->numbering->stretches.items[i];
        const struct piece *piece = stretch->piece;
        work->stretches[i] = (struct code_stretch){
            stretch->start, stretch->end, stretch->start - piece->entry,
            names_get(&model->functions, piece->function)->rank, stretch->row_count};
        ret->function_count += stretch->start == piece->entry && piece->rank != PIECE_NAMELESS;
    }
    for (size_t i = 0; i < model->symbols.list.count; i++) {
        const struct symbol *symbol = &model->symbols.list.items[i];
        work->symbols[i] = (struct stored_symbol){
            symbol->address, symbol->size, names_get(&model->functions, symbol->function)->rank,
            symbol->kind, symbol->binding};
    }
}

static bool gather(struct gathering *work, struct encoded_layer *ret, struct error *error)
{
    const struct numbering *numbering = work->numbering;
    work->files.count = numbering->files.count;
    work->functions.count = numbering->functions.count;
    work->files.items = array_create(work->files.count, sizeof(struct function));
    work->functions.items = array_create(work->functions.count, sizeof(struct function));
    work->symbols = array_create(work->model->symbols.list.count, sizeof(*work->symbols));
    work->stretches = array_create(numbering->stretches.count, sizeof(*work->stretches));
    if (!work->files.items || !work->functions.items || !work->symbols || !work->stretches)
        return fail_nomem(error);
    for (size_t i = 0; i < work->files.count; i++) {
        const struct name *path = numbering->files.items[i];
        work->files.items[i] = (struct function){path->text, .name_size = path->size};
    }
    gather_code(work, ret);
    size_t tasks = (work->functions.count + TASK_FUNCTIONS - 1) / TASK_FUNCTIONS;
    return parallel_for(work->model->job->threads, tasks, gather_task, work, error);
}

static int compare_parts(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

bool model_encode_numbered(struct model *model, const struct numbering *numbering,
                           const struct directory *layout, struct encoded_layer *ret,
                           struct error *error)
{
    struct directory outline = *layout;
    vec_sort(&model->missing_parts, compare_parts);
    outline.missing_parts = model->missing_parts.items;
    outline.missing_part_count = model->missing_parts.count;
    struct gathering work = {model, .numbering = numbering};
    bool ok = gather(&work, ret, error);
    struct layer_contents contents = {work.files,     work.functions,
                                      work.symbols,   model->symbols.list.count,
                                      work.stretches, numbering->stretches.count,
                                      read_rows,      &work,
                                      &model->unwind, &outline};
    if (ok)
        ok = layer_encode(model->job, &contents, ret, error);
    free(work.files.items);
    free(work.functions.items);
    free(work.symbols);
    free(work.stretches);
    return ok;
}

bool model_encode(struct model *model, const struct directory *layout, struct encoded_layer *ret,
                  struct error *error)
{
    struct numbering numbering = {0};
    bool ok = numbering_make(model, &numbering)
                  ? model_encode_numbered(model, &numbering, layout, ret, error)
                  : fail_nomem(error);
    numbering_clear(&numbering);
    return ok;
}
