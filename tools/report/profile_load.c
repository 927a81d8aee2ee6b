#include "tools/report/profile_load.h"

#include "schema/base/rows_by_id.h"
#include "schema/traces/trace_tables.h"
#include "tools/report/profile_ranges.h"

/* The columns of the query for locations. */
enum { ID, MODULE, ADDRESS, DEPTH, NAME, LINKAGE, PATH, LINE, COL, DECL_LINE };

struct stored_stack {
    uint64_t id;
    uint32_t caller; /* index among these */
    uint64_t location;
    int64_t hits, weight;
    uint32_t index; /* in the profile; NO_CALLER if nothing was sampled in or below it */
};

struct sample_loader {
    struct loader *loader;
    renumbering locations;
    VEC(struct stored_stack) stacks;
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

static bool add_frame(struct loader *loader, sqlite3_stmt *row, uint32_t module)
{
    struct profile *profile = loader->profile;
    struct profile_function function = {loader_column_text(loader, row, NAME), .module = module,
                                        .decl_line = (uint32_t)column_word(row, DECL_LINE)};
    struct profile_frame frame = {0, (uint32_t)column_word(row, LINE),
                                  (uint32_t)column_word(row, COL), NO_FRAME,
                                  loader_column_text(loader, row, PATH)};
    bool is_new;
    if (profile->frames.count >= INT32_MAX ||
        !loader_find_function(loader, function, &frame.function, &is_new))
        return false;
    if (is_new)
        profile->functions.items[frame.function].linkage_name =
            loader_column_text(loader, row, LINKAGE);
    loader_note_file(loader, &frame);
    return vec_push(&profile->frames, frame);
}

/* A location's rows come together, innermost first. */
static bool read_location(void *context, sqlite3_stmt *row, struct error *error)
{
    struct sample_loader *samples = context;
    struct profile *profile = samples->loader->profile;
    struct profile_location location = {
        renumber(&samples->loader->modules, column_word(row, MODULE), 0),
        (uint32_t)profile->frames.count, column_word(row, ADDRESS)};
    if (!add_frame(samples->loader, row, location.module))
        return fail_nomem(error);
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
                                 column_word(row, 2), .index = NO_CALLER};
    return (samples->stacks.count < INT32_MAX && vec_push(&samples->stacks, stack)) ||
           fail_nomem(error);
}

static bool read_sample(void *context, sqlite3_stmt *row, struct error *error)
{
    struct sample_loader *samples = context;
    struct stored_stack *stack = vec_find_by_id(&samples->stacks, column_word(row, 0));
    int64_t hits = sqlite3_column_int64(row, 1), weight = sqlite3_column_int64(row, 2);
    if (!stack)
        return loader_damaged(samples->loader, "a sample's stack is missing", error);
    if (!loader_add_cost(samples->loader, hits, weight, error))
        return false;
    stack->hits += hits;
    stack->weight += weight;
    return true;
}

static bool keep_sampled_stacks(struct sample_loader *samples, struct error *error)
{
    struct stored_stack *stacks = samples->stacks.items;
    for (size_t i = samples->stacks.count; i--;) {
        if (stacks[i].hits || stacks[i].weight)
            stacks[i].index = 0;
        if (stacks[i].index != NO_CALLER && stacks[i].caller != NO_CALLER)
            stacks[stacks[i].caller].index = 0;
    }
    for (size_t i = 0; i < samples->stacks.count; i++) {
        if (stacks[i].index == NO_CALLER)
            continue;
        struct profile_stack stack = {
            stacks[i].caller == NO_CALLER ? NO_CALLER : stacks[stacks[i].caller].index,
            renumber(&samples->locations, stacks[i].location, UINT32_MAX), stacks[i].hits,
            stacks[i].weight};
        if (stack.location == UINT32_MAX)
            return loader_damaged(samples->loader, "a stack's location is missing", error);
        stacks[i].index = (uint32_t)samples->loader->profile->stacks.count;
        if (!vec_push(&samples->loader->profile->stacks, stack))
            return fail_nomem(error);
    }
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
    " ifnull(f.function, l.name), f.linkage_name, f.file, f.line, f.col, f.decl_line"
    " FROM locations AS l LEFT JOIN symbolize(l.build_id, " TRACE_ADDRESS ") AS f"
    " WHERE l.id > 0 AND l.recording_id IN " LOADED_RECORDINGS " ORDER BY l.id";

static const char stacks_query[] =
    "SELECT id, caller_id, location_id FROM stacks"
    " WHERE id > 0 AND recording_id IN " LOADED_RECORDINGS " ORDER BY id";

static const char samples_query[] =
    "SELECT stack_id, hits, iif(?3, weight, 0) FROM samples WHERE event_id IN " LOADED_EVENTS;

static bool load_samples(struct loader *loader, struct error *error)
{
    struct sample_loader samples = {.loader = loader};
    bool ok = loader_each_row(loader, locations_query, read_location, &samples, error) &&
              loader_each_row(loader, stacks_query, read_stack, &samples, error) &&
              loader_each_row(loader, samples_query, read_sample, &samples, error) &&
              keep_sampled_stacks(&samples, error);
    free(samples.locations.items);
    free(samples.stacks.items);
    return ok;
}

bool profile_load(struct trace_source source, struct profile_filter filter, struct profile *ret,
                  struct error *error)
{
    *ret = (struct profile){0};
    struct loader loader = {source, filter, .profile = ret};
    const char *empty = loader_keep_text(&loader, "");
    bool ok =
        vec_push(&ret->modules, (struct profile_module){empty, .name = empty}) || fail_nomem(error);
    ok = ok && loader_each_row(&loader, modules_query, read_module, &loader, error) &&
         load_samples(&loader, error) && profile_load_ranges(&loader, error);
    if (ok)
        count_unknown(ret);
    text_pool_seal(&ret->texts);
    loader_clear(&loader);
    return ok;
}
