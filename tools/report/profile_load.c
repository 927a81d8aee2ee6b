#include "tools/report/profile_load.h"

#include "schema/base/rows_by_id.h"
#include "schema/traces/trace_tables.h"
#include "tools/report/broken_stacks.h"
#include "tools/report/profile_identity.h"
#include "tools/report/profile_modules.h"
#include "tools/report/profile_names.h"
#include "tools/report/profile_ranges.h"
#include "tools/report/profile_slices.h"

/* The columns of the query for locations. */
enum { ID, MODULE, ADDRESS, DEPTH, NAME, LINKAGE, PATH, LINE, COL, DECL_LINE, IS_ELF, BUILD };

struct stored_stack {
    uint64_t id;
    uint32_t caller; /* index among these */
    uint64_t location;
    uint32_t index; /* in the profile, for slice 0; NO_CALLER until it is there */
};

struct sample_loader {
    struct loader *loader;
    renumbering locations;
    struct declaring_files declaring;
    VEC(struct stored_stack) stacks;
    struct slicer *slicer;     /* NULL if all samples are taken together */
    struct intern sliced_keys; /* a slice and a stored stack */
    VEC(uint32_t) sliced;      /* by those: its index in the profile, or NO_CALLER */
    VEC(uint32_t) chain;
};

static bool read_module(void *context, sqlite3_stmt *row, struct error *error)
{
    struct loader *loader = context;
    struct profile_module module = {
        loader_column_text(loader, row, 1) ?: loader_keep_text(loader, ""),
        .build_id = loader_column_text(loader, row, 2), .is_missing = sqlite3_column_int(row, 3),
        .lacks_offsets = sqlite3_column_int(row, 4)};
    const char *slash = strrchr(module.path, '/');
    module.name = loader_keep_text(loader, slash && slash[1] ? slash + 1 : module.path);
    const uint64_t key[] = {(uintptr_t)module.build_id,
                            module.build_id ? 0 : (uintptr_t)module.path};
    bool is_new;
    uint32_t index = intern_words(&loader->module_keys, key, COUNT_OF(key), NULL, &is_new);
    return (index && (!is_new || vec_push(&loader->profile->modules, module)) &&
            vec_push(&loader->modules, (struct renumbered){column_word(row, 0), index})) ||
           fail_nomem(error);
}

static bool add_frame(struct sample_loader *samples, sqlite3_stmt *row, uint32_t module,
                      struct error *error)
{
    struct loader *loader = samples->loader;
    struct profile *profile = loader->profile;
    struct profile_function function = {loader_column_text(loader, row, NAME), .module = module,
                                        .decl_line = (uint32_t)column_word(row, DECL_LINE)};
    struct profile_frame frame = {0, (uint32_t)column_word(row, LINE),
                                  (uint32_t)column_word(row, COL), NO_FRAME,
                                  loader_column_text(loader, row, PATH)};
    struct frame_place place = {(const char *)sqlite3_column_text(row, BUILD),
                                column_word(row, ADDRESS), column_word(row, DEPTH), frame.file};
    if (!find_declaring_file(loader, &samples->declaring, place, &function, error))
        return false;
    bool is_new;
    if (profile->frames.count >= INT32_MAX ||
        !loader_find_function(loader, function, &frame.function, &is_new))
        return fail_nomem(error);
    if (is_new)
        profile->functions.items[frame.function].linkage_name =
            loader_column_text(loader, row, LINKAGE);
    loader_note_file(loader, &frame);
    return vec_push(&profile->frames, frame) || fail_nomem(error);
}

/* A location's rows come together, innermost first. */
static bool read_location(void *context, sqlite3_stmt *row, struct error *error)
{
    struct sample_loader *samples = context;
    struct profile *profile = samples->loader->profile;
    struct profile_location location = {
        renumber(&samples->loader->modules, column_word(row, MODULE), 0),
        (uint32_t)profile->frames.count, column_word(row, ADDRESS),
        sqlite3_column_int(row, IS_ELF)};
    if (!add_frame(samples, row, location.module, error))
        return false;
    if (sqlite3_column_int(row, DEPTH) && location.frame) {
        profile->frames.items[location.frame - 1].outer = location.frame;
        return true;
    }
    struct renumbered number = {column_word(row, ID), (uint32_t)profile->locations.count};
    return (vec_push(&profile->locations, location) && vec_push(&samples->locations, number)) ||
           fail_nomem(error);
}

static bool read_stack(void *context, sqlite3_stmt *row, struct error *error)
{
    struct sample_loader *samples = context;
    const struct stored_stack *caller = vec_find_by_id(&samples->stacks, column_word(row, 1));
    if (!caller && sqlite3_column_type(row, 1) != SQLITE_NULL)
        return loader_damaged(samples->loader, "a stack's caller does not come before it", error);
    struct stored_stack stack = {column_word(row, 0),
                                 caller ? (uint32_t)(caller - samples->stacks.items) : NO_CALLER,
                                 column_word(row, 2), NO_CALLER};
    return (samples->stacks.count < INT32_MAX && vec_push(&samples->stacks, stack)) ||
           fail_nomem(error);
}

/* Where the profile's index of a stored stack is kept for a slice. NULL when memory runs out. */
static uint32_t *index_slot(struct sample_loader *samples, const struct slice *slice,
                            uint32_t stored)
{
    if (!slice->number)
        return &samples->stacks.items[stored].index;
    bool is_new;
    uint32_t number =
        intern_words(&samples->sliced_keys, &(uint64_t){(uint64_t)slice->number << 32 | stored}, 1,
                     NULL, &is_new);
    return number && (!is_new || vec_push(&samples->sliced, NO_CALLER))
               ? &samples->sliced.items[number - 1]
               : NULL;
}

/* Climb to a stack that the slice has, or to the top, and add those on the way down. */
static bool find_stack(struct sample_loader *samples, const struct slice *slice, uint32_t stored,
                       uint32_t *ret, struct error *error)
{
    struct profile *profile = samples->loader->profile;
    for (*ret = slice->root; stored != NO_CALLER; stored = samples->stacks.items[stored].caller) {
        const uint32_t *slot = index_slot(samples, slice, stored);
        if (slot && *slot != NO_CALLER) {
            *ret = *slot;
            break;
        }
        if (!slot || !vec_push(&samples->chain, stored))
            return fail_nomem(error);
    }
    while (samples->chain.count) {
        stored = samples->chain.items[--samples->chain.count];
        struct profile_stack stack = {
            *ret, renumber(&samples->locations, samples->stacks.items[stored].location, UINT32_MAX),
            .labels = slice->labels};
        if (stack.location == UINT32_MAX)
            return loader_damaged(samples->loader, "a stack's location is missing", error);
        uint32_t *slot = index_slot(samples, slice, stored);
        if (!slot || profile->stacks.count >= INT32_MAX || !vec_push(&profile->stacks, stack))
            return fail_nomem(error);
        *ret = *slot = (uint32_t)profile->stacks.count - 1;
    }
    return true;
}

static bool read_sample(void *context, sqlite3_stmt *row, struct error *error)
{
    struct sample_loader *samples = context;
    const struct stored_stack *stored = vec_find_by_id(&samples->stacks, column_word(row, 0));
    int64_t hits = sqlite3_column_int64(row, 1), weight = sqlite3_column_int64(row, 2);
    if (!stored)
        return loader_damaged(samples->loader, "a sample's stack is missing", error);
    const struct slice *slice = &(struct slice){.root = NO_CALLER};
    if (!hits && !weight)
        return true;
    if (samples->slicer && !slicer_take(samples->slicer, row, 3, &slice, error))
        return false;
    if (!slice)
        return true;
    uint32_t index;
    if (!loader_add_cost(samples->loader, hits, weight, error) ||
        !find_stack(samples, slice, (uint32_t)(stored - samples->stacks.items), &index, error))
        return false;
    samples->loader->profile->stacks.items[index].hits += hits;
    samples->loader->profile->stacks.items[index].weight += weight;
    return true;
}

static void count_unknown(struct profile *profile)
{
    for (size_t i = 0; i < profile->stacks.count; i++) {
        const struct profile_stack *stack = &profile->stacks.items[i];
        const struct profile_location *location = &profile->locations.items[stack->location];
        struct profile_module *module = &profile->modules.items[location->module];
        if (profile->functions.items[profile->frames.items[location->frame].function].is_unknown) {
            module->has_unknown_code = true;
            module->unknown_hits += stack->hits;
        }
    }
}

static const char modules_query[] =
    "SELECT id, path, build_id, matched_by IS NOT 'anonymous' AND"
    " ifnull(sym_status(build_id, -1), 'unknown-build') = 'unknown-build',"
    " id IN (SELECT module_id FROM locations WHERE addr IS NULL AND file_offset IS NOT NULL) AND"
    " build_id IN (SELECT build_id FROM sym_builds WHERE NOT has_segments)"
    " FROM modules WHERE id > 0 AND recording_id IN " LOADED_RECORDINGS " ORDER BY id";

static const char locations_query[] =
    "SELECT l.id, l.module_id, coalesce(" TRACE_ADDRESS ", l.file_offset, l.raw_addr), f.depth,"
    " ifnull(f.function, l.name), f.linkage_name, f.file, f.line, f.col, "
    "f.decl_line, " TRACE_ADDRESS " IS NOT NULL, l.build_id"
    " FROM locations AS l LEFT JOIN symbolize(l.build_id, " TRACE_ADDRESS ") AS f"
    " WHERE l.id > 0 AND l.recording_id IN " LOADED_RECORDINGS " ORDER BY l.id";

static const char stacks_query[] =
    "SELECT id, caller_id, location_id FROM stacks"
    " WHERE id > 0 AND recording_id IN " LOADED_RECORDINGS " ORDER BY id";

#define SAMPLES_QUERY(more)                                                                        \
    "SELECT stack_id, hits, iif(?3, weight, 0)" more                                               \
    " FROM samples WHERE event_id IN " LOADED_EVENTS

static bool load_samples(struct loader *loader, struct slicer *slicer, struct error *error)
{
    struct sample_loader samples = {loader, .slicer = slicer};
    bool ok =
        loader_each_row(loader, locations_query, read_location, &samples, error) &&
        loader_each_row(loader, stacks_query, read_stack, &samples, error) &&
        loader_each_row(loader, slicer ? SAMPLES_QUERY(", " SLICER_COLUMNS) : SAMPLES_QUERY(""),
                        read_sample, &samples, error);
    declaring_files_clear(&samples.declaring);
    free(samples.locations.items);
    free(samples.stacks.items);
    free(samples.sliced.items);
    free(samples.chain.items);
    intern_clear(&samples.sliced_keys);
    return ok;
}

/* Ranges have no threads or times, so a filter on those leaves none. */
static bool load_costs(struct loader *loader, struct error *error)
{
    const struct slicing *slicing = &loader->filter.slicing;
    if (!filter_needs_slicer(&loader->filter))
        return load_samples(loader, NULL, error) && profile_load_ranges(loader, error);
    struct slicer slicer = {.loader = loader};
    bool ok = slicer_start(&slicer, error) && load_samples(loader, &slicer, error) &&
              (slicing_needs_threads(slicing) || slicing_needs_times(slicing) ||
               slicer_each_recording(&slicer, profile_load_ranges, error));
    slicer_clear(&slicer);
    return ok && (profile_drop_idle_stacks(loader->profile) || fail_nomem(error));
}

static bool shape_profile(struct loader *loader, struct error *error)
{
    const struct profile_filter *filter = &loader->filter;
    if (filter->slicing.modules.count && !keep_modules(loader, error))
        return false;
    count_unknown(loader->profile);
    if (filter->checks_stacks && !count_broken_stacks(loader->profile))
        return fail_nomem(error);
    if (filter->by_module)
        return fold_into_modules(loader) || fail_nomem(error);
    if (!filter->no_inline && !filter->for_summary && !join_copies(loader))
        return fail_nomem(error);
    return (!filter->no_inline && !filter->is_readable) || rename_functions(loader, error);
}

bool profile_load(struct trace_source source, struct profile_filter filter, struct profile *ret,
                  struct error *error)
{
    *ret = (struct profile){0};
    struct loader loader = {source, filter, ret, .range_root = NO_CALLER};
    const char *empty = loader_keep_text(&loader, "");
    bool ok =
        vec_push(&ret->modules, (struct profile_module){empty, .name = empty}) || fail_nomem(error);
    ok = ok && loader_each_row(&loader, modules_query, read_module, &loader, error) &&
         load_costs(&loader, error) && shape_profile(&loader, error) &&
         (!loader.out_of_memory || fail_nomem(error));
    text_pool_seal(&ret->texts);
    loader_clear(&loader);
    return ok;
}
