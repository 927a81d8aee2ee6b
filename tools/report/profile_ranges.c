#include "tools/report/profile_ranges.h"

#include "ext/query/code_sweep.h"
#include "ingest/parallel.h"
#include "schema/names/demangle.h"

struct executed_range {
    const char *build_id; /* kept, or NULL */
    uint32_t module;
    uint64_t start, end;
    int64_t hits, weight;
};

struct cost {
    int64_t hits, weight;
};

struct range_loader {
    struct loader *loader;
    VEC(struct executed_range) ranges;
};

/* The ranges of one module and build, in the order of their starts. */
struct range_sweep {
    struct loader *loader;
    const struct executed_range *next, *end; /* those that no row has reached */
    VEC(const struct executed_range *) open;
    uint32_t module;
    struct cost rest; /* that has fallen to no row */
    struct code_sweep code;
    VEC(const char *) files; /* the profile's copies of the code's */
    /* The profile's frames for the row's first few. They have the code's numbers for functions
     * until the sweep ends. */
    uint32_t frames[INLINE_MAX_DEPTH], frame_count;
};

static bool read_range(void *context, sqlite3_stmt *row, struct error *error)
{
    struct range_loader *list = context;
    struct loader *loader = list->loader;
    struct executed_range range = {loader_column_text(loader, row, 0),
                                   renumber(&loader->modules, column_word(row, 1), 0),
                                   column_word(row, 2),
                                   column_word(row, 3),
                                   sqlite3_column_int64(row, 4),
                                   sqlite3_column_int64(row, 5)};
    if (range.build_id && range.weight && range.end > range.start &&
        range.end - range.start > UINT32_MAX)
        return loader_damaged(loader, "a range is no range of code", error);
    return loader_add_cost(loader, range.hits, range.weight, error) &&
           (vec_push(&list->ranges, range) || fail_nomem(error));
}

static int compare_groups(const struct executed_range *a, const struct executed_range *b)
{
    return COMPARE(a->module, b->module)
               ?: a->build_id == b->build_id ? 0
                                             : strcmp(a->build_id ?: "", b->build_id ?: "");
}

static int compare_ranges(const void *left, const void *right)
{
    const struct executed_range *a = left, *b = right;
    return compare_groups(a, b) ?: COMPARE(a->start, b->start);
}

/* With no weight to share, the first byte is enough. */
static uint64_t last_wanted(const struct executed_range *range)
{
    return range->weight && range->end > range->start ? range->end - 1 : range->start;
}

/* Of the bytes before `address`, which is in the range or at its end. */
static int64_t weight_before(const struct executed_range *range, uint64_t address)
{
    if (!range->weight || range->end <= range->start)
        return 0;
    uint64_t size = range->end - range->start, weight = (uint64_t)range->weight,
             bytes = address - range->start;
    return (int64_t)(weight / size * bytes + weight % size * bytes / size);
}

static struct cost share_of(const struct executed_range *range, struct interval row)
{
    uint64_t first = MAX(row.first, range->start), end = MIN(row.last, last_wanted(range)) + 1;
    return (struct cost){first == range->start ? range->hits : 0,
                         weight_before(range, end) - weight_before(range, first)};
}

static bool add_frames(struct range_sweep *sweep, const struct swept_row *row)
{
    struct profile *profile = sweep->loader->profile;
    while (sweep->files.count < sweep->code.files.count)
        if (!vec_push(&sweep->files,
                      loader_keep_text(sweep->loader, sweep->code.files.items[sweep->files.count])))
            return false;
    for (uint32_t level = sweep->frame_count; level < row->depth; level++) {
        const struct swept_frame *swept = &row->frames[level];
        struct profile_frame frame = {swept->function, swept->line, swept->column,
                                      level ? sweep->frames[level - 1] : NO_FRAME,
                                      swept->file ? sweep->files.items[swept->file - 1] : NULL};
        sweep->frames[level] = (uint32_t)profile->frames.count;
        if (profile->frames.count >= INT32_MAX || !vec_push(&profile->frames, frame))
            return false;
    }
    sweep->frame_count = row->depth;
    return true;
}

static bool add_stack(const struct loader *loader, struct profile_location location,
                      struct cost cost)
{
    struct profile *profile = loader->profile;
    struct profile_stack stack = {loader->range_root, (uint32_t)profile->locations.count, cost.hits,
                                  .weight = cost.weight};
    return profile->stacks.count < INT32_MAX && vec_push(&profile->locations, location) &&
           vec_push(&profile->stacks, stack);
}

/* These two are false when memory runs out. */
static bool add_part(struct range_sweep *sweep, const struct swept_row *row, uint64_t address,
                     struct cost cost)
{
    if (!cost.hits && !cost.weight)
        return true;
    sweep->rest.hits -= cost.hits;
    sweep->rest.weight -= cost.weight;
    return add_frames(sweep, row) &&
           add_stack(sweep->loader,
                     (struct profile_location){sweep->module, sweep->frames[row->depth - 1],
                                               address, true},
                     cost);
}

/* The ranges that start in the row make parts of their own. */
static bool add_parts(struct range_sweep *sweep, const struct swept_row *row)
{
    uint64_t address = row->addresses.first;
    struct cost sum = {0};
    size_t kept = 0;
    for (size_t i = 0; i < sweep->open.count; i++) {
        const struct executed_range *range = sweep->open.items[i];
        if (last_wanted(range) < row->addresses.first)
            continue;
        sweep->open.items[kept++] = range;
        if (range->start > address) {
            if (!add_part(sweep, row, address, sum))
                return false;
            address = range->start;
            sum = (struct cost){0};
        }
        struct cost share = share_of(range, row->addresses);
        sum.hits += share.hits;
        sum.weight += share.weight;
    }
    sweep->open.count = kept;
    return add_part(sweep, row, address, sum);
}

static bool take_row(void *context, const struct swept_row *row, struct error *error)
{
    struct range_sweep *sweep = context;
    sweep->frame_count = MIN(sweep->frame_count, row->shared);
    for (; sweep->next < sweep->end && sweep->next->start <= row->addresses.last; sweep->next++)
        if (!vec_push(&sweep->open, sweep->next))
            return fail_nomem(error);
    return add_parts(sweep, row) || fail_nomem(error);
}

static bool visit_ranges(struct range_sweep *sweep, struct error *error)
{
    for (const struct executed_range *range = sweep->next; range < sweep->end;) {
        struct interval window = {range->start, range->start};
        for (; range < sweep->end && range->start <= window.last; range++)
            window.last = MAX(window.last, last_wanted(range));
        if (!code_sweep_visit(&sweep->code, window, take_row, sweep, error))
            return false;
    }
    return true;
}

/* Demangling takes as long as all the rest, so it is done on every core, a batch at a time. */
enum { NAMES_PER_TASK = 64, NAMES_PER_BATCH = 256 * NAMES_PER_TASK };

struct name_batch {
    const char **file_keys; /* for each of the code's files */
    const struct swept_function *functions;
    size_t count;
    char *shown[NAMES_PER_BATCH]; /* NULL where that is the linkage name */
};

static bool demangle_some(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker;
    struct name_batch *batch = context;
    for (size_t i = task * NAMES_PER_TASK; i < MIN(batch->count, (task + 1) * NAMES_PER_TASK);
         i++) {
        const char *name = batch->functions[i].linkage_name;
        if (name && demangle(name, DEMANGLE_FULL, &batch->shown[i]))
            return fail_nomem(error);
    }
    return true;
}

static bool number_batch(struct range_sweep *sweep, struct name_batch *batch, uint32_t *ret)
{
    struct loader *loader = sweep->loader;
    struct error no_memory;
    bool ok = loader->filter.for_summary ||
              parallel_for(core_count(), (batch->count + NAMES_PER_TASK - 1) / NAMES_PER_TASK,
                           demangle_some, batch, &no_memory);
    for (size_t i = 0; i < batch->count; i++) {
        const struct swept_function *swept = &batch->functions[i];
        struct profile_function function = {
            loader_keep_text(loader, batch->shown[i] ?: swept->linkage_name),
            .decl_file = swept->decl_file ? batch->file_keys[swept->decl_file - 1] : NULL,
            .decl_line = swept->decl_line, .module = sweep->module};
        bool is_new;
        ok = ok && loader_find_function(loader, function, &ret[i], &is_new);
        if (ok && is_new)
            loader->profile->functions.items[ret[i]].linkage_name =
                loader_keep_text(loader, swept->linkage_name);
        free(batch->shown[i]);
        batch->shown[i] = NULL;
    }
    return ok;
}

/* Give the frames from `first` on the profile's numbers for their functions. */
static bool name_frames(struct range_sweep *sweep, size_t first)
{
    struct profile *profile = sweep->loader->profile;
    size_t count = sweep->code.functions.count;
    uint32_t *numbers = array_create(count, sizeof(*numbers));
    struct name_batch *batch = calloc(1, sizeof(*batch));
    const char **file_keys = array_create(sweep->code.files.count, sizeof(*file_keys));
    bool ok = numbers && batch && file_keys;
    for (size_t i = 0; ok && i < sweep->code.files.count; i++)
        file_keys[i] = loader_keep_file_key(sweep->loader, sweep->code.files.items[i]);
    for (size_t done = 0; ok && done < count; done += NAMES_PER_BATCH) {
        batch->file_keys = file_keys;
        batch->functions = sweep->code.functions.items + done;
        batch->count = MIN(count - done, NAMES_PER_BATCH);
        ok = number_batch(sweep, batch, numbers + done);
    }
    for (size_t i = first; ok && i < profile->frames.count; i++) {
        profile->frames.items[i].function = numbers[profile->frames.items[i].function];
        loader_note_file(sweep->loader, &profile->frames.items[i]);
    }
    free(file_keys);
    free(batch);
    free(numbers);
    return ok;
}

/* What no function covers is unknown code, with no address. */
static bool add_rest(const struct range_sweep *sweep)
{
    if (!sweep->rest.hits && !sweep->rest.weight)
        return true;
    struct profile_location location = {.module = sweep->module};
    return loader_add_lone_frame(sweep->loader, (struct profile_function){.module = sweep->module},
                                 &location.frame) &&
           add_stack(sweep->loader, location, sweep->rest);
}

static bool sweep_group(struct range_sweep *sweep, struct error *error)
{
    for (const struct executed_range *range = sweep->next; range < sweep->end; range++) {
        sweep->rest.hits += range->hits;
        sweep->rest.weight += range->weight;
    }
    const char *build_id = sweep->next->build_id;
    size_t first_frame = sweep->loader->profile->frames.count;
    if (build_id && !build_id_parse(bytes_of_string(build_id), &sweep->code.key.id))
        return loader_damaged(sweep->loader, "a range's build id is none", error);
    build_key_finish(&sweep->code.key);
    if (build_id && !visit_ranges(sweep, error))
        return false;
    return (name_frames(sweep, first_frame) && add_rest(sweep) && !sweep->loader->out_of_memory) ||
           fail_nomem(error);
}

static bool load_group(struct loader *loader, const struct executed_range *first,
                       const struct executed_range *end, struct error *error)
{
    struct range_sweep *sweep = malloc(sizeof(*sweep));
    if (!sweep)
        return fail_nomem(error);
    *sweep = (struct range_sweep){loader, first, end, .module = first->module,
                                  .code = {.engine = loader->source.engine}};
    bool ok = sweep_group(sweep, error);
    code_sweep_clear(&sweep->code);
    free(sweep->open.items);
    free(sweep->files.items);
    free(sweep);
    return ok;
}

bool profile_load_ranges(struct loader *loader, struct error *error)
{
    struct range_loader list = {.loader = loader};
    bool ok =
        loader_each_row(loader,
                        "SELECT build_id, module_id, start_addr, end_addr, hits, iif(?3, weight, 0)"
                        " FROM ranges WHERE event_id IN " LOADED_EVENTS,
                        read_range, &list, error);
    loader->profile->has_ranges |= list.ranges.count > 0;
    vec_sort(&list.ranges, compare_ranges);
    const struct executed_range *ranges = list.ranges.items;
    for (size_t first = 0, end; ok && first < list.ranges.count; first = end) {
        for (end = first + 1;
             end < list.ranges.count && !compare_groups(&ranges[first], &ranges[end]);)
            end++;
        ok = load_group(loader, ranges + first, ranges + end, error);
    }
    free(list.ranges.items);
    return ok;
}
