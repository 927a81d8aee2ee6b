#include "tools/import/query_import.h"

#include <strings.h>

#include "ext/query/column_values.h"
#include "ingest/traces/trace.h"
#include "schema/archive/catalog.h"
#include "schema/traces/trace_tables.h"
#include "tools/builds/saved_map.h"
#include "tools/builds/supply.h"
#include "tools/import/trace_builds.h"
#include "tools/import/weight_scale.h"

enum column { MAPS, STACK, BUILD_ID, ADDR, HITS, WEIGHT, PID, TID, THREAD, TIMESTAMP, COLUMNS };

static const char *const column_names[] = {"maps",   "stack", "build_id", "addr",   "hits",
                                           "weight", "pid",   "tid",      "thread", "timestamp"};

struct query {
    struct finder *finder;
    struct trace *trace;
    sqlite3_stmt *rows;
    int places[COLUMNS]; /* in the rows; -1 if there is no such column */
    struct value values[COLUMNS];
    struct weight_scale scale; /* zeros for as long as all weights are whole */
    bool needs_scale;
    struct stack_placer placer;
    address_stack addresses;
    VEC(uint32_t) locations; /* of the row, innermost first */
    struct intern module_keys;
    VEC(uint32_t) modules; /* the trace's, by the numbers of those */
};

static bool find_columns(struct query *query, struct error *error)
{
    int *places = query->places;
    for (size_t i = 0; i < COLUMNS; i++) {
        places[i] = sqlite3_column_count(query->rows) - 1;
        while (places[i] >= 0 &&
               strcasecmp(sqlite3_column_name(query->rows, places[i]) ?: "", column_names[i]) != 0)
            places[i]--;
    }
    if (places[MAPS] < 0 || places[STACK] < 0)
        places[MAPS] = places[STACK] = -1;
    return places[MAPS] >= 0 || (places[BUILD_ID] >= 0 && places[ADDR] >= 0) ||
           fail(error, FAULT_INVALID,
                "--query needs the columns maps and stack, or build_id and addr; name yours with "
                "AS");
}

struct path_search {
    const struct build_id *id;
    strings paths;
};

static bool add_paths(void *context, struct archive *archive, struct error *error)
{
    struct path_search *search = context;
    return catalog_paths(archive, search->id, &search->paths, error);
}

/* Without a path, it goes by one that the build was ingested from, or else by its id. */
static bool add_module(struct query *query, struct module_clues clues, uint32_t *ret,
                       struct error *error)
{
    if (clues.path)
        return clues.id.size || (clues.path[0] && clues.path[0] != '[')
                   ? trace_module(query->trace, &clues, ret, error)
                   : trace_anonymous_module(query->trace,
                                            clues.path[0] ? clues.path : "[anonymous]", ret, error);
    char hex[BUILD_ID_HEX_SIZE];
    struct build_id stored;
    struct path_search search = {.id = &stored};
    clues.path = build_id_format(&clues.id, hex);
    bool ok = supply_build(query->finder, &clues, &clues.id, &stored, error) &&
              (!stored.size ||
               archives_visit(query->finder->handle->engine, &stored, add_paths, &search, error));
    clues.path = search.paths.count ? search.paths.items[0] : hex;
    ok = ok && trace_module(query->trace, &clues, ret, error);
    strings_clear(&search.paths);
    return ok;
}

/* `key` and `path` may be NULL. */
static bool add_location(struct query *query, const struct build_key *key, const char *path,
                         struct trace_position position, struct error *error)
{
    bool is_new = false;
    uint32_t location, number = intern_words(&query->module_keys, &(uint64_t){key ? key->hash : 0},
                                             1, path, &is_new);
    if (!number || (is_new && !vec_push(&query->modules, 0)))
        return fail_nomem(error);
    uint32_t *module = &query->modules.items[number - 1];
    if (is_new && (key || path) &&
        !add_module(query,
                    (struct module_clues){.path = path, .id = key ? key->id : (struct build_id){0}},
                    module, error))
        return false;
    position.module = *module;
    return trace_location(query->trace, position, &location, error) &&
           (vec_push(&query->locations, location) || fail_nomem(error));
}

static bool read_stack(struct query *query, struct error *error)
{
    struct stack_placer *placer = &query->placer;
    placer->is_return = false;
    if (!value_to_map(placer->engine, &query->values[MAPS], &placer->map, error) ||
        !value_to_stack(&query->values[STACK], &query->addresses, error))
        return false;
    for (size_t i = 0; i < query->addresses.count; i++) {
        struct placed_address placed;
        if (!stack_place_next(placer, query->addresses.items[i], &placed, error))
            return false;
        struct trace_position position = {
            .kind = placed.has_address ? POSITION_ADDRESS : POSITION_RAW, placed.address};
        if (!add_location(query, placed.key, placed.listed ? placed.listed->mapping.path : NULL,
                          position, error))
            return false;
    }
    return true;
}

static bool read_address(struct query *query, struct error *error)
{
    struct build_key key;
    struct trace_position position = {.kind = POSITION_ADDRESS};
    return value_to_build(query->placer.engine, &query->values[BUILD_ID], &key, error) &&
           value_to_address(&query->values[ADDR], &position.value, error) &&
           add_location(query, key.id.size ? &key : NULL, NULL, position, error);
}

static bool is_given(const struct query *query, enum column column)
{
    return query->values[column].type && query->values[column].type != SQLITE_NULL;
}

/* *ret is left as it is for NULL. */
static bool read_number(struct query *query, enum column column, int64_t *ret, struct error *error)
{
    const struct value *value = &query->values[column];
    if (!is_given(query, column))
        return true;
    double factor = column == WEIGHT && query->scale.unit ? query->scale.factor : 1;
    double real = (value->type == SQLITE_INTEGER ? (double)value->integer : value->real) * factor;
    if ((value->type != SQLITE_INTEGER && value->type != SQLITE_FLOAT) || !(real >= 0) ||
        real >= 0x1p63)
        return fail(error, FAULT_INVALID, "%s must be a number, 0 or more", column_names[column]);
    *ret = value->type == SQLITE_INTEGER && factor == 1 ? value->integer : (int64_t)(real + 0.5);
    if ((double)*ret == real || column == TIMESTAMP || (column == WEIGHT && query->scale.unit))
        return true;
    query->needs_scale = column == WEIGHT;
    return fail(error, FAULT_INVALID, "%s must be a whole number, not %g", column_names[column],
                real);
}

static bool describe_sample(struct query *query, struct trace_sample *sample, struct error *error)
{
    int64_t pid = TRACE_NONE, tid = TRACE_NONE;
    const char *name = query->values[THREAD].type == SQLITE_TEXT
                           ? (const char *)query->values[THREAD].bytes.data
                           : NULL;
    if (!read_number(query, HITS, &sample->hits, error) ||
        !read_number(query, WEIGHT, &sample->weight, error) ||
        !read_number(query, TIMESTAMP, &sample->timestamp, error) ||
        !read_number(query, PID, &pid, error) || !read_number(query, TID, &tid, error))
        return false;
    return (pid == TRACE_NONE && tid == TRACE_NONE && !name) ||
           trace_thread(query->trace, pid, tid, name, &sample->thread, error);
}

/* A row with NULL for its place is unknown code. */
static bool read_row(struct query *query, uint32_t event, struct error *error)
{
    for (size_t i = 0; i < COLUMNS; i++)
        if (query->places[i] >= 0 &&
            !value_read(sqlite3_column_value(query->rows, query->places[i]), &query->values[i],
                        error))
            return false;
    query->locations.count = 0;
    bool has_stack = query->places[MAPS] >= 0;
    if (is_given(query, has_stack ? MAPS : BUILD_ID) && is_given(query, has_stack ? STACK : ADDR) &&
        !(has_stack ? read_stack : read_address)(query, error))
        return false;
    struct trace_sample sample = {event, .timestamp = TRACE_NONE, .cpu = TRACE_NONE, .hits = 1};
    for (size_t i = query->locations.count; i--;)
        if (!trace_stack(query->trace, sample.stack, query->locations.items[i], &sample.stack,
                         error))
            return false;
    return describe_sample(query, &sample, error) && trace_sample(query->trace, &sample, error);
}

static bool fail_sql(sqlite3 *db, struct error *error)
{
    return fail(error, sqlite3_errcode(db) == SQLITE_NOMEM ? FAULT_NOMEM : FAULT_INVALID,
                "--query: %s", sqlite3_errmsg(db));
}

static bool read_rows(void *context, struct trace *trace, struct error *error)
{
    struct query *query = context;
    uint32_t event;
    query->trace = trace;
    const char *unit = query->places[WEIGHT] >= 0 ? query->scale.unit ?: "events" : NULL;
    if (!trace_event(trace, "samples", unit, &event, error))
        return false;
    int code;
    for (size_t number = 1; (code = sqlite3_step(query->rows)) == SQLITE_ROW; number++)
        if (!read_row(query, event, error)) {
            error_prefix(error, "row %zu of --query", number);
            return false;
        }
    return code == SQLITE_DONE || fail_sql(sqlite3_db_handle(query->rows), error);
}

/* Such as count(*) under another name than hits. */
static void warn_of_unused(const struct query *query)
{
    if (query->places[HITS] >= 0 || query->places[WEIGHT] >= 0)
        return;
    for (int i = 0; i < sqlite3_column_count(query->rows); i++) {
        bool is_used = false;
        for (size_t k = 0; k < COLUMNS; k++)
            is_used |= query->places[k] == i;
        if (!is_used) {
            finder_warn(query->finder,
                        "each row of --query counts once; if '%s' is a count or a "
                        "cost, name it hits or weight",
                        sqlite3_column_name(query->rows, i) ?: "");
            return;
        }
    }
}

static bool prepare_query(sqlite3 *source, const char *sql, struct query *query,
                          struct error *error)
{
    sqlite3_stmt *more = NULL;
    if (sqlite3_prepare_v2(source, sql, -1, &query->rows, &sql) ||
        sqlite3_prepare_v2(source, sql, -1, &more, NULL))
        return fail_sql(source, error);
    sqlite3_finalize(more);
    if (more || !query->rows || !sqlite3_stmt_readonly(query->rows))
        return fail(error, FAULT_INVALID, "--query takes one SELECT");
    return find_columns(query, error);
}

/* The first weight with a fraction makes it start again, with a finer unit. */
static bool import_rows(sqlite3 *db, const char *path, struct query *query,
                        const struct import_options *options, struct import_result *ret,
                        struct error *error)
{
    const struct trace_reader reader = {"query", read_rows, query};
    bool ok = trace_import_with(db, path, &reader, options, ret, error);
    if (ok || !query->needs_scale)
        return ok;
    if (!weight_scale_choose(query->rows, query->places[WEIGHT], &query->scale))
        return fail(error, FAULT_INVALID, "%s: --query: the weights are too small; multiply them",
                    path);
    intern_clear(&query->module_keys);
    query->modules.count = 0;
    return trace_import_with(db, path, &reader, options, ret, error);
}

bool query_import(sqlite3 *db, const char *path, const char *sql, struct finder *finder,
                  const struct import_options *options, struct import_result *ret,
                  struct error *error)
{
    static const struct saved_map undated;
    struct map_choice choice = {finder, &undated};
    struct query query = {finder,
                          .placer = {finder->handle->engine, .choose = saved_map_choose, &choice}};
    sqlite3 *source = NULL;
    struct engine *own;
    bool ok =
        trace_db_open(path, false, &source, error) && attach_builds(source, finder, &own, error);
    if (ok && !(ok = prepare_query(source, sql, &query, error)))
        error_prefix(error, "%s", path);
    ok = ok && import_rows(db, path, &query, options, ret, error);
    if (ok)
        warn_of_unused(&query);
    sqlite3_finalize(query.rows);
    sqlite3_close(source);
    process_map_release(query.placer.map);
    intern_clear(&query.module_keys);
    free(query.modules.items);
    free(query.locations.items);
    free(query.addresses.items);
    return ok;
}
