#include "tools/report/profile.h"

#include <stdio.h>

#include "schema/base/intern.h"
#include "schema/base/rows_by_id.h"
#include "schema/traces/trace_tables.h"

#define EVENTS "(SELECT id FROM events WHERE (?1 IS NULL OR name = ?1) AND ?2 IN (0, recording_id))"
#define RECORDINGS "(SELECT recording_id FROM events WHERE id IN " EVENTS ")"

/* The columns that the queries for locations and for ranges share, and those that ranges add. */
enum { ID, MODULE, ADDRESS, DEPTH, NAME, LINKAGE, PATH, LINE, COL, INLINED, DECL_LINE, SHARED };
enum { PART_WEIGHT = SHARED, RANGE_START, RANGE_HITS, RANGE_WEIGHT };

/* A row's id, and where it went. These are sorted by id. */
struct renumbered {
    uint64_t id;
    uint32_t index;
};
typedef VEC(struct renumbered) renumbering;

struct stored_stack {
    uint64_t id;
    uint32_t caller; /* index among these */
    uint64_t location;
    int64_t hits, weight;
    uint32_t index; /* in the profile; NO_CALLER if nothing was sampled in or below it */
};

/* What the parts so far have left of a range's cost. */
struct range_rest {
    bool is_open;
    uint64_t id;
    uint32_t module;
    int64_t hits, weight;
};

struct loader {
    sqlite3 *db;
    struct profile_filter filter;
    struct profile *profile;
    struct intern module_keys, function_keys;
    VEC(uint32_t) file_distances; /* by function: of the frame that gave its file */
    renumbering modules, locations;
    VEC(struct stored_stack) stacks;
    struct range_rest rest;
    struct intern part_keys;
    VEC(uint32_t) part_stacks;
    bool skips_frames; /* of this part of a range: it has no cost, or they are known */
    bool out_of_memory;
};

typedef bool row_reader(struct loader *loader, sqlite3_stmt *row, struct error *error);

static bool each_row(struct loader *loader, const char *sql, row_reader *read, struct error *error)
{
    sqlite3_stmt *statement = trace_db_prepare(loader->db, sql, error);
    if (!statement)
        return false;
    sqlite3_bind_text(statement, 1, loader->filter.event, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 2, loader->filter.recording);
    if (sqlite3_bind_parameter_count(statement) > 2)
        sqlite3_bind_int(statement, 3, !loader->filter.hits_only);
    bool ok = true;
    for (int code; ok && (code = sqlite3_step(statement)) != SQLITE_DONE;)
        ok = code == SQLITE_ROW
                 ? read(loader, statement, error) && (!loader->out_of_memory || fail_nomem(error))
                 : trace_db_failed(loader->db, error);
    sqlite3_finalize(statement);
    return ok;
}

static bool damaged(const struct loader *loader, const char *what, struct error *error)
{
    return fail(error, FAULT_CORRUPT, "%s: the trace database is damaged: %s",
                sqlite3_db_filename(loader->db, "main"), what);
}

static uint64_t column_word(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

static const char *keep_text(struct loader *loader, const char *text)
{
    if (!text)
        return NULL;
    const char *copy = text_pool_keep(&loader->profile->texts, text);
    loader->out_of_memory |= !copy;
    return copy ?: "";
}

static const char *column_text(struct loader *loader, sqlite3_stmt *row, int column)
{
    return keep_text(loader, (const char *)sqlite3_column_text(row, column));
}

/* `missing` for an id that is not there. */
static uint32_t renumber(const renumbering *list, uint64_t id, uint32_t missing)
{
    const struct renumbered *row = vec_find_by_id(list, id);
    return row ? row->index : missing;
}

static bool read_module(struct loader *loader, sqlite3_stmt *row, struct error *error)
{
    struct profile_module module = {column_text(loader, row, 1) ?: keep_text(loader, ""),
                                    .build_id = column_text(loader, row, 2),
                                    .is_missing = sqlite3_column_int(row, 3),
                                    .lacks_offsets = sqlite3_column_int(row, 4)};
    const char *slash = strrchr(module.path, '/');
    module.name = keep_text(loader, slash && slash[1] ? slash + 1 : module.path);
    const uint64_t key[] = {(uintptr_t)module.build_id,
                            module.build_id ? 0 : (uintptr_t)module.path};
    bool is_new;
    uint32_t index = intern_words(&loader->module_keys, key, COUNT_OF(key), NULL, &is_new);
    return (index && (!is_new || vec_push(&loader->profile->modules, module)) &&
            vec_push(&loader->modules, (struct renumbered){column_word(row, 0), index})) ||
           fail_nomem(error);
}

static const char *name_of_unknown(struct loader *loader, uint32_t module)
{
    char name[300];
    snprintf(name, sizeof(name), module ? "[unknown] (%.255s)" : "[unknown]",
             loader->profile->modules.items[module].name);
    return keep_text(loader, name);
}

/* With no row, the module's unknown code. */
static bool find_function(struct loader *loader, sqlite3_stmt *row, uint32_t module,
                          struct profile_frame *frame)
{
    struct profile_function function = {.module = module};
    if (row) {
        function.name = column_text(loader, row, NAME);
        function.decl_line = (uint32_t)column_word(row, DECL_LINE);
    }
    if ((function.is_unknown = !function.name))
        function.name = name_of_unknown(loader, module);
    const uint64_t key[] = {(uintptr_t)function.name, (uint64_t)module << 32 | function.decl_line};
    bool is_new;
    uint32_t number = intern_words(&loader->function_keys, key, COUNT_OF(key), NULL, &is_new);
    if (is_new && row)
        function.linkage_name = column_text(loader, row, LINKAGE);
    if (!number || (is_new && !(vec_push(&loader->profile->functions, function) &&
                                vec_push(&loader->file_distances, UINT32_MAX))))
        return false;
    frame->function = number - 1;
    uint32_t distance = MIN(frame->line - function.decl_line, UINT32_MAX - 1);
    if (frame->file && !function.is_unknown &&
        distance < loader->file_distances.items[frame->function]) {
        loader->file_distances.items[frame->function] = distance;
        loader->profile->functions.items[frame->function].file = frame->file;
    }
    return true;
}

/* A location's rows come together, innermost first. */
static bool add_frame(struct loader *loader, sqlite3_stmt *row, bool *ret_starts)
{
    struct profile *profile = loader->profile;
    *ret_starts = !sqlite3_column_int(row, DEPTH) || !profile->locations.count;
    struct profile_location location = {renumber(&loader->modules, column_word(row, MODULE), 0),
                                        (uint32_t)profile->frames.count, 0,
                                        column_word(row, ADDRESS)};
    struct profile_frame frame = {0, (uint32_t)column_word(row, LINE),
                                  (uint32_t)column_word(row, COL), sqlite3_column_int(row, INLINED),
                                  column_text(loader, row, PATH)};
    if (profile->frames.count >= INT32_MAX ||
        !find_function(loader, row, location.module, &frame) ||
        (*ret_starts && !vec_push(&profile->locations, location)) ||
        !vec_push(&profile->frames, frame))
        return false;
    profile->locations.items[profile->locations.count - 1].frame_count++;
    return true;
}

static bool read_location(struct loader *loader, sqlite3_stmt *row, struct error *error)
{
    struct renumbered location = {column_word(row, ID), (uint32_t)loader->profile->locations.count};
    bool starts;
    return (add_frame(loader, row, &starts) &&
            (!starts || vec_push(&loader->locations, location))) ||
           fail_nomem(error);
}

static bool add_cost(struct loader *loader, int64_t hits, int64_t weight, struct error *error)
{
    struct profile *profile = loader->profile;
    if (hits < 0 || weight < 0 || __builtin_add_overflow(profile->hits, hits, &profile->hits) ||
        __builtin_add_overflow(profile->weight, weight, &profile->weight))
        return damaged(loader, "its counts are negative, or add up to more than 2^63", error);
    return true;
}

/* What no function covers is unknown code, with no address. */
static bool close_range(struct loader *loader, struct error *error)
{
    struct profile *profile = loader->profile;
    const struct range_rest *rest = &loader->rest;
    struct profile_stack stack = {NO_CALLER, (uint32_t)profile->locations.count, rest->hits,
                                  rest->weight};
    struct profile_location location = {rest->module, (uint32_t)profile->frames.count, 1, 0};
    struct profile_frame frame = {0};
    return (!rest->hits && !rest->weight) ||
           (find_function(loader, NULL, rest->module, &frame) && !loader->out_of_memory &&
            vec_push(&profile->frames, frame) && vec_push(&profile->locations, location) &&
            vec_push(&profile->stacks, stack)) ||
           fail_nomem(error);
}

/* Ranges overlap, and so share parts. Those of no module may be of any build. */
static bool add_part(struct loader *loader, uint64_t address, struct profile_stack stack)
{
    struct profile *profile = loader->profile;
    const uint64_t key[] = {address, loader->rest.module ?: ~loader->rest.id};
    bool is_new;
    uint32_t number = intern_words(&loader->part_keys, key, COUNT_OF(key), NULL, &is_new);
    loader->skips_frames = !is_new;
    if (!number || is_new)
        return number && vec_push(&loader->part_stacks, (uint32_t)profile->stacks.count) &&
               vec_push(&profile->stacks, stack);
    struct profile_stack *known = &profile->stacks.items[loader->part_stacks.items[number - 1]];
    known->hits += stack.hits;
    known->weight += stack.weight;
    return true;
}

static bool open_part(struct loader *loader, sqlite3_stmt *row, struct error *error)
{
    struct range_rest *rest = &loader->rest;
    if (!rest->is_open || rest->id != column_word(row, ID)) {
        if (!close_range(loader, error))
            return false;
        *rest = (struct range_rest){
            true, column_word(row, ID), renumber(&loader->modules, column_word(row, MODULE), 0),
            sqlite3_column_int64(row, RANGE_HITS), sqlite3_column_int64(row, RANGE_WEIGHT)};
        if (!add_cost(loader, rest->hits, rest->weight, error))
            return false;
    }
    bool is_first = sqlite3_column_type(row, ADDRESS) != SQLITE_NULL &&
                    column_word(row, ADDRESS) == column_word(row, RANGE_START);
    struct profile_stack stack = {NO_CALLER, (uint32_t)loader->profile->locations.count,
                                  is_first ? rest->hits : 0,
                                  sqlite3_column_int64(row, PART_WEIGHT)};
    if (stack.weight < 0 || stack.weight > rest->weight)
        return damaged(loader, "a range is no range of code", error);
    rest->hits -= stack.hits;
    rest->weight -= stack.weight;
    loader->skips_frames = true;
    return (!stack.hits && !stack.weight) || add_part(loader, column_word(row, ADDRESS), stack) ||
           fail_nomem(error);
}

/* A range's parts come together, and so do the frames of each. */
static bool read_range(struct loader *loader, sqlite3_stmt *row, struct error *error)
{
    bool starts;
    loader->profile->has_ranges = true;
    return (sqlite3_column_int(row, DEPTH) || open_part(loader, row, error)) &&
           (loader->skips_frames || add_frame(loader, row, &starts) || fail_nomem(error));
}

static bool read_stack(struct loader *loader, sqlite3_stmt *row, struct error *error)
{
    const struct stored_stack *caller = vec_find_by_id(&loader->stacks, column_word(row, 1));
    if (!caller && sqlite3_column_type(row, 1) != SQLITE_NULL)
        return damaged(loader, "a stack's caller does not come before it", error);
    struct stored_stack stack = {column_word(row, 0),
                                 caller ? (uint32_t)(caller - loader->stacks.items) : NO_CALLER,
                                 column_word(row, 2), .index = NO_CALLER};
    return (loader->stacks.count < INT32_MAX && vec_push(&loader->stacks, stack)) ||
           fail_nomem(error);
}

static bool read_sample(struct loader *loader, sqlite3_stmt *row, struct error *error)
{
    struct stored_stack *stack = vec_find_by_id(&loader->stacks, column_word(row, 0));
    int64_t hits = sqlite3_column_int64(row, 1), weight = sqlite3_column_int64(row, 2);
    if (!stack)
        return damaged(loader, "a sample's stack is missing", error);
    if (!add_cost(loader, hits, weight, error))
        return false;
    stack->hits += hits;
    stack->weight += weight;
    return true;
}

static bool keep_sampled_stacks(struct loader *loader, struct error *error)
{
    struct stored_stack *stacks = loader->stacks.items;
    for (size_t i = loader->stacks.count; i--;) {
        if (stacks[i].hits || stacks[i].weight)
            stacks[i].index = 0;
        if (stacks[i].index != NO_CALLER && stacks[i].caller != NO_CALLER)
            stacks[stacks[i].caller].index = 0;
    }
    for (size_t i = 0; i < loader->stacks.count; i++) {
        if (stacks[i].index == NO_CALLER)
            continue;
        struct profile_stack stack = {
            stacks[i].caller == NO_CALLER ? NO_CALLER : stacks[stacks[i].caller].index,
            renumber(&loader->locations, stacks[i].location, UINT32_MAX), stacks[i].hits,
            stacks[i].weight};
        if (stack.location == UINT32_MAX)
            return damaged(loader, "a stack's location is missing", error);
        stacks[i].index = (uint32_t)loader->profile->stacks.count;
        if (!vec_push(&loader->profile->stacks, stack))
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
        if (profile->functions.items[profile->frames.items[location->first_frame].function]
                .is_unknown) {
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
    " FROM modules WHERE id > 0 AND recording_id IN " RECORDINGS " ORDER BY id";

static const char locations_query[] =
    "SELECT l.id, l.module_id, coalesce(" TRACE_ADDRESS ", l.file_offset, l.raw_addr), f.depth,"
    " ifnull(f.function, l.name), f.linkage_name, f.file, f.line, f.col, f.inlined, f.decl_line"
    " FROM locations AS l LEFT JOIN symbolize(l.build_id, " TRACE_ADDRESS ") AS f"
    " WHERE l.id > 0 AND l.recording_id IN " RECORDINGS " ORDER BY l.id";

static const char stacks_query[] = "SELECT id, caller_id, location_id FROM stacks"
                                   " WHERE id > 0 AND recording_id IN " RECORDINGS " ORDER BY id";

static const char samples_query[] =
    "SELECT stack_id, hits, iif(?3, weight, 0) FROM samples WHERE event_id IN " EVENTS;

/* The parts of the view range_parts, in one pass. With no weight to share, the first is enough. */
// clang-format off
static const char ranges_query[] =
    "SELECT r.id, r.module_id, l.start_addr, f.depth, f.function, f.linkage_name, f.file, f.line,"
    " f.col, f.inlined, f.decl_line, iif(?3 AND NOT ifnull(f.depth, 0), " TRACE_PART_WEIGHT ", 0),"
    " r.start_addr, r.hits, iif(?3, r.weight, 0) FROM ranges AS r"
    " LEFT JOIN sym_lines(r.build_id, r.start_addr,"
    " iif(?3 AND r.weight, r.end_addr, r.start_addr + 1)) AS l"
    " LEFT JOIN symbolize(r.build_id, l.start_addr) AS f WHERE r.event_id IN " EVENTS;
// clang-format on

bool profile_load(sqlite3 *db, struct profile_filter filter, struct profile *ret,
                  struct error *error)
{
    *ret = (struct profile){0};
    struct loader loader = {db, filter, .profile = ret};
    const char *empty = keep_text(&loader, "");
    bool ok = (vec_push(&ret->modules, (struct profile_module){empty, .name = empty}) ||
               fail_nomem(error)) &&
              each_row(&loader, modules_query, read_module, error) &&
              each_row(&loader, locations_query, read_location, error) &&
              each_row(&loader, stacks_query, read_stack, error) &&
              each_row(&loader, samples_query, read_sample, error) &&
              keep_sampled_stacks(&loader, error) &&
              each_row(&loader, ranges_query, read_range, error) && close_range(&loader, error);
    if (ok)
        count_unknown(ret);
    text_pool_seal(&ret->texts);
    intern_clear(&loader.module_keys);
    intern_clear(&loader.function_keys);
    intern_clear(&loader.part_keys);
    free(loader.part_stacks.items);
    free(loader.file_distances.items);
    free(loader.modules.items);
    free(loader.locations.items);
    free(loader.stacks.items);
    return ok;
}

void profile_clear(struct profile *profile)
{
    free(profile->modules.items);
    free(profile->functions.items);
    free(profile->frames.items);
    free(profile->locations.items);
    free(profile->stacks.items);
    text_pool_clear(&profile->texts);
    *profile = (struct profile){0};
}
