#include "ingest/model/numbering.h"

#include "ingest/parallel.h"

static bool add_stretches(const struct model *model, const struct piece *piece,
                          const struct span *span, struct numbering *ret)
{
    const struct row *rows = model->fragments[piece->fragment].rows.items + piece->first_row;
    size_t first = count_up_to(rows, piece->row_count, sizeof(*rows), span->start) - 1;
    size_t end = count_up_to(rows, piece->row_count, sizeof(*rows), span->end - 1);
    for (uint64_t start = span->start; first < end;) {
        size_t count = MIN(end - first, STRETCH_MAX_ROWS);
        if (span->end - start > MAX_REACH)
            count = count_up_to(rows + first, count, sizeof(*rows), start + MAX_REACH);
        uint64_t stop = first + count < end ? rows[first + count].address : span->end;
        if (!vec_push(&ret->stretches,
                      (struct stretch){start, stop, piece, rows + first, (uint32_t)count}))
            return false;
        first += count;
        start = stop;
    }
    return true;
}

/* What the threads share in each step. */
struct step {
    struct model *model;
    struct numbering *numbering;
    size_t parts; /* into which the functions are divided */
};

/* Other threads may be marking it too, and a store would take it from their caches. */
static void mark_name(const struct names *names, uint32_t id)
{
    uint32_t *rank = &names_get(names, id)->rank;
    if (!__atomic_load_n(rank, __ATOMIC_RELAXED))
        __atomic_store_n(rank, 1, __ATOMIC_RELAXED);
}

/* Every callee owns a used site too, so marking the owners marks them all. */
static void mark_names(const struct model *model, const struct fragment *fragment,
                       const uint32_t *used)
{
    for (size_t i = 0; i < fragment->sites.count; i++) {
        const struct owned_site *site = &fragment->sites.items[i];
        if (!used[i])
            continue;
        mark_name(&model->functions, site->function);
        if (site->site.file)
            mark_name(&model->files, site->site.file);
    }
}

/* Set the slots of one fragment's used sites to 1, and mark their names. */
static bool mark_sites(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker;
    const struct step *step = context;
    const struct numbering *numbering = step->numbering;
    const struct fragment *fragment = &step->model->fragments[task];
    uint32_t *used = numbering->site_numbers + numbering->first_slot[task];
    bool *seen = array_create(fragment->calls.count + 1, sizeof(*seen));
    if (!seen)
        return fail_nomem(error);
    seen[0] = true;
    for (size_t i = 0; i < numbering->stretches.count; i++) {
        const struct stretch *stretch = &numbering->stretches.items[i];
        for (uint32_t k = 0; stretch->piece->fragment == task && k < stretch->row_count; k++) {
            used[stretch->rows[k].site] = 1;
            for (uint32_t call = stretch->rows[k].call; !seen[call];
                 call = fragment->calls.items[call - 1].parent) {
                seen[call] = true;
                used[fragment->calls.items[call - 1].site] = 1;
            }
        }
    }
    free(seen);
    mark_names(step->model, fragment, used);
    return true;
}

static uint32_t file_number(const struct model *model, uint32_t file)
{
    return file ? names_get(&model->files, file)->rank + 1 : 0;
}

static bool rank_names(struct model *model, struct numbering *ret)
{
    for (size_t i = 0; i < model->symbols.list.count; i++)
        names_get(&model->functions, model->symbols.list.items[i].function)->rank = 1;
    if (!names_collect(&model->functions, &ret->functions))
        return false;
    for (size_t i = 0; i < ret->functions.count; i++)
        if (ret->functions.items[i]->file)
            names_get(&model->files, ret->functions.items[i]->file)->rank = 1;
    if (!names_collect(&model->files, &ret->files) || !names_rank(&ret->files, 1))
        return false;
    for (size_t i = 0; i < ret->functions.count; i++)
        ret->functions.items[i]->file = file_number(model, ret->functions.items[i]->file);
    return names_rank(&ret->functions, model->job->threads);
}

/* A counting sort's middle step. On entry first[n + 2] counts the items of n; on return
 * first[n + 1] is where they go, and placing them by first[n + 1]++ leaves first[n] their start. */
static size_t sum_counts(uint32_t *first, size_t functions)
{
    for (size_t i = 2; i < functions + 2; i++)
        first[i] += first[i - 1];
    return first[functions + 1];
}

/* For now a used slot holds its function's number plus one. */
static bool label_slots(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker, (void)error;
    const struct step *step = context;
    const struct fragment *fragment = &step->model->fragments[task];
    uint32_t *slots = step->numbering->site_numbers + step->numbering->first_slot[task];
    for (size_t i = 0; i < fragment->sites.count; i++)
        if (slots[i])
            slots[i] =
                names_get(&step->model->functions, fragment->sites.items[i].function)->rank + 1;
    return true;
}

/* Copy the used sites of one part of the functions to their groups. */
static bool copy_uses(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker, (void)error;
    const struct step *step = context;
    const struct model *model = step->model;
    const struct numbering *numbering = step->numbering;
    size_t width = numbering->functions.count / step->parts + 1, first = task * width + 1;
    for (unsigned i = 0; i < model->job->threads; i++) {
        for (size_t k = 0; k < model->fragments[i].sites.count; k++) {
            uint32_t slot = (uint32_t)(numbering->first_slot[i] + k);
            uint32_t label = numbering->site_numbers[slot];
            if (label < first || label >= first + width)
                continue;
            const struct site *site = &model->fragments[i].sites.items[k].site;
            uint32_t callee = site->callee;
            if (callee != NO_CALLEE)
                callee = names_get(&model->functions, callee)->rank;
            numbering->uses[numbering->first_use[label]++] =
                (struct site_use){{file_number(model, site->file), site->line, site->column,
                                   site->discriminator, callee},
                                  slot};
        }
    }
    return true;
}

static bool group_sites(struct model *model, struct numbering *ret)
{
    enum { MAX_PARTS = 8 }; /* each goes through all slots */
    unsigned threads = model->job->threads;
    struct step step = {model, ret, MIN(threads, MAX_PARTS)};
    struct error unused;
    parallel_for(threads, threads, label_slots, &step, &unused);

    if (!(ret->first_use = array_create(ret->functions.count + 2, sizeof(uint32_t))))
        return false;
    for (size_t slot = 0; slot < ret->first_slot[threads]; slot++)
        if (ret->site_numbers[slot])
            ret->first_use[ret->site_numbers[slot] + 1]++;
    size_t count = sum_counts(ret->first_use, ret->functions.count);
    if (!(ret->uses = array_create(count, sizeof(*ret->uses))))
        return false;
    parallel_for(threads, step.parts, copy_uses, &step, &unused);

    for (unsigned i = 0; i < threads; i++)
        fragment_drop_sites(&model->fragments[i]);
    return true;
}

bool numbering_make(struct model *model, struct numbering *ret)
{
    struct code_map *code_map = &ret->code_map;
    if (!resolve_overlaps(model, code_map))
        return false;
    for (size_t i = 0; i < code_map->spans.count; i++) {
        const struct span *span = &code_map->spans.items[i];
        if (!add_stretches(model, &code_map->pieces.items[span->owner], span, ret))
            return false;
    }
    unsigned threads = model->job->threads;
    if (!(ret->first_slot = array_create(threads + 1, sizeof(size_t))))
        return false;
    for (unsigned i = 0; i < threads; i++)
        ret->first_slot[i + 1] = ret->first_slot[i] + model->fragments[i].sites.count;
    if (ret->first_slot[threads] > UINT32_MAX ||
        !(ret->site_numbers = array_create(ret->first_slot[threads], sizeof(uint32_t))))
        return false;

    struct step step = {model, .numbering = ret};
    struct error nomem;
    if (!parallel_for(threads, threads, mark_sites, &step, &nomem))
        return false;
    if (!rank_names(model, ret))
        return false;
    return group_sites(model, ret);
}

void numbering_clear(struct numbering *numbering)
{
    code_map_clear(&numbering->code_map);
    free(numbering->stretches.items);
    free(numbering->files.items);
    free(numbering->functions.items);
    free(numbering->first_slot);
    free(numbering->site_numbers);
    free(numbering->uses);
    free(numbering->first_use);
}
