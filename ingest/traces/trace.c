/* The rows of the trace tables. */
#include <stdarg.h>
#include <stdio.h>

#include "ingest/traces/writer.h"
#include "schema/hash.h"
#include "schema/trace_tables.h"

enum { MAX_WARNINGS = 10 };

/* Parameter 1 is the id. Parameter 2 is the recording, in the tables that name it. */
static const struct {
    const char *name, *values;
} tables[TRACE_TABLES] = {
    {"events", "?,?,?,?"},
    {"threads", "?,?,?,?,?"},
    {"modules", "?,?,?,?,?"},
    {"mappings", "?,?,?,?,?,?,?"},
    {"locations", "?,?,?,?,?,?,?,?"},
    {"stacks", "?,?,?,?"},
    {"samples", "?,?,?,?,?,?,?,?,?,?"},
    {"ranges", "?,?,?,?,?,?,?,?"},
};

static bool db_failed(struct trace *trace, struct error *error)
{
    trace->db_failed = true;
    return trace_db_failed(trace->db, error);
}

static bool start_table(struct trace *trace, enum trace_table table, struct error *error)
{
    char sql[128];
    snprintf(sql, sizeof(sql), "SELECT max(id) FROM %s", tables[table].name);
    sqlite3_stmt *last = trace_db_prepare(trace->db, sql, error);
    bool ok = last && (sqlite3_step(last) == SQLITE_ROW || trace_db_failed(trace->db, error));
    trace->bases[table] = ok ? MIN(MAX(sqlite3_column_int64(last, 0), 0), INT64_MAX / 2) : 0;
    sqlite3_finalize(last);
    snprintf(sql, sizeof(sql), "INSERT INTO %s VALUES (%s)", tables[table].name,
             tables[table].values);
    if (!ok || !(trace->inserts[table] = trace_db_prepare(trace->db, sql, error)))
        return false;
    sqlite3_bind_int64(trace->inserts[table], 2, trace->recording);
    return true;
}

bool trace_start(struct trace *trace, struct error *error)
{
    for (enum trace_table table = 0; table < TRACE_TABLES; table++)
        if ((trace->db_failed = !start_table(trace, table, error)))
            return false;
    return true;
}

void trace_clear(struct trace *trace)
{
    for (enum trace_table table = 0; table < TRACE_TABLES; table++) {
        sqlite3_finalize(trace->inserts[table]);
        intern_clear(&trace->keys[table]);
    }
    for (size_t i = 0; i < trace->modules.count; i++)
        free(trace->modules.items[i].path);
    free(trace->weighted.items);
    free(trace->modules.items);
    free(trace->leaves.items);
    free(trace->stack_locations.items);
    free(trace->stack_totals.items);
    free(trace->range_totals.items);
}

/* A row on its way: each add_*() gives its next column. */
struct row {
    struct trace *trace;
    sqlite3_stmt *insert;
    int parameter;
};

static void add_if(struct row *row, bool known, int64_t value)
{
    known ? sqlite3_bind_int64(row->insert, ++row->parameter, value)
          : sqlite3_bind_null(row->insert, ++row->parameter);
}

static void add_number(struct row *row, int64_t value)
{
    add_if(row, value != TRACE_NONE, value);
}

static void add_id(struct row *row, enum trace_table table, uint32_t number)
{
    add_if(row, number, row->trace->bases[table] + number);
}

static void add_text(struct row *row, const char *text)
{
    sqlite3_bind_text(row->insert, ++row->parameter, text, -1, SQLITE_STATIC);
}

static void add_build(struct row *row, uint32_t number)
{
    const struct module *module = number ? &row->trace->modules.items[number - 1] : NULL;
    add_text(row, module && module->id.size ? module->hex : NULL);
}

/* With number 0, SQLite chooses the id. */
static struct row begin_row(struct trace *trace, enum trace_table table, uint32_t number)
{
    struct row row = {trace, trace->inserts[table], 0};
    add_id(&row, table, number);
    row.parameter += table < TABLE_SAMPLES;
    return row;
}

static bool end_row(struct row *row, struct error *error)
{
    bool ok = sqlite3_step(row->insert) == SQLITE_DONE || db_failed(row->trace, error);
    sqlite3_reset(row->insert);
    return ok;
}

bool trace_event(struct trace *trace, const char *name, const char *unit, uint32_t *ret,
                 struct error *error)
{
    bool is_new;
    *ret = intern_words(&trace->keys[TABLE_EVENTS], NULL, 0, name, &is_new);
    if (!is_new)
        return *ret || fail_nomem(error);
    struct row row = begin_row(trace, TABLE_EVENTS, *ret);
    add_text(&row, name);
    add_text(&row, unit);
    return (vec_push(&trace->weighted, unit != NULL) || fail_nomem(error)) && end_row(&row, error);
}

bool trace_thread(struct trace *trace, int64_t pid, int64_t tid, const char *name, uint32_t *ret,
                  struct error *error)
{
    const uint64_t key[] = {(uint64_t)pid, (uint64_t)tid};
    bool is_new;
    *ret = intern_words(&trace->keys[TABLE_THREADS], key, COUNT_OF(key), name, &is_new);
    if (!is_new)
        return *ret || fail_nomem(error);
    struct row row = begin_row(trace, TABLE_THREADS, *ret);
    add_number(&row, pid);
    add_number(&row, tid);
    add_text(&row, name);
    return end_row(&row, error);
}

bool trace_mapping(struct trace *trace, const struct trace_mapping *mapping, struct error *error)
{
    struct row row = begin_row(trace, TABLE_MAPPINGS, 0);
    add_id(&row, TABLE_MODULES, mapping->module);
    add_number(&row, mapping->pid);
    add_if(&row, true, (int64_t)mapping->start);
    add_if(&row, true, (int64_t)mapping->end);
    add_if(&row, true, (int64_t)mapping->file_offset);
    return end_row(&row, error);
}

bool trace_location(struct trace *trace, struct trace_position position, uint32_t *ret,
                    struct error *error)
{
    enum position_kind kind = position.module ? position.kind : POSITION_RAW;
    const uint64_t key[] = {(uint64_t)position.module << 2 | kind, position.value};
    bool is_new;
    *ret = intern_words(&trace->keys[TABLE_LOCATIONS], key, COUNT_OF(key), position.name, &is_new);
    if (!is_new)
        return *ret || fail_nomem(error);

    const struct trace_builds *builds = &trace->options->builds;
    const struct build_id *build;
    struct leaf leaf = {position.value, position.module, kind == POSITION_ADDRESS};
    if (!trace_module_build(trace, position.module, &build, error) ||
        (build && kind == POSITION_FILE_OFFSET &&
         !builds->from_offset(builds->context, build, position.value, &leaf.has_address,
                              &leaf.address, error)))
        return false;
    struct row row = begin_row(trace, TABLE_LOCATIONS, *ret);
    add_id(&row, TABLE_MODULES, position.module);
    add_build(&row, position.module);
    add_if(&row, leaf.has_address, (int64_t)leaf.address);
    add_if(&row, kind == POSITION_FILE_OFFSET, (int64_t)position.value);
    add_if(&row, kind == POSITION_RAW, (int64_t)position.value);
    add_text(&row, position.name && *position.name ? position.name : NULL);
    return (vec_push(&trace->leaves, leaf) || fail_nomem(error)) && end_row(&row, error);
}

bool trace_stack(struct trace *trace, uint32_t caller, uint32_t location, uint32_t *ret,
                 struct error *error)
{
    const uint64_t key = (uint64_t)caller << 32 | location;
    struct recent_stack *recent = &trace->recent_stacks[hash_mix(0, key) % RECENT_STACKS];
    if (recent->caller == caller && recent->location == location && (*ret = recent->stack))
        return true;
    bool is_new;
    *ret = intern_words(&trace->keys[TABLE_STACKS], &key, 1, NULL, &is_new);
    *recent = (struct recent_stack){caller, location, *ret};
    if (!is_new)
        return *ret || fail_nomem(error);
    struct row row = begin_row(trace, TABLE_STACKS, *ret);
    add_id(&row, TABLE_STACKS, caller);
    add_id(&row, TABLE_LOCATIONS, location);
    return (vec_push(&trace->stack_locations, location) || fail_nomem(error)) &&
           end_row(&row, error);
}

/* Count a cost in, and set its weight to 0 if the event has none. */
static bool account(struct trace *trace, struct total *cost, struct error *error)
{
    if (!trace->weighted.items[cost->event - 1] || cost->weight == TRACE_NONE)
        cost->weight = 0;
    if (cost->hits < 0 || cost->weight < 0 ||
        __builtin_add_overflow(trace->hits, cost->hits, &trace->hits) ||
        __builtin_add_overflow(trace->weight, cost->weight, &trace->weight))
        return fail(error, FAULT_CORRUPT, "its counts are negative, or add up to more than 2^63");
    return true;
}

static bool add_to_total(struct trace *trace, enum trace_table table, struct total cost,
                         struct error *error)
{
    const uint64_t key[] = {cost.start, cost.end, (uint64_t)cost.event << 32 | cost.module};
    bool is_new, is_range = table == TABLE_RANGES;
    uint32_t number = intern_words(&trace->keys[table], key, COUNT_OF(key), NULL, &is_new);
    if (!number || is_new)
        return (number && (is_range ? vec_push(&trace->range_totals, cost)
                                    : vec_push(&trace->stack_totals, cost))) ||
               fail_nomem(error);
    struct total *total =
        &(is_range ? trace->range_totals.items : trace->stack_totals.items)[number - 1];
    total->hits += cost.hits;
    total->weight += cost.weight;
    return true;
}

static bool write_sample(struct trace *trace, const struct trace_sample *sample,
                         struct error *error)
{
    const struct leaf *leaf =
        &trace->leaves.items[trace->stack_locations.items[sample->stack - 1] - 1];
    struct row row = begin_row(trace, TABLE_SAMPLES, 0);
    add_id(&row, TABLE_EVENTS, sample->event);
    add_id(&row, TABLE_THREADS, sample->thread);
    add_number(&row, sample->timestamp);
    add_number(&row, sample->cpu);
    add_number(&row, sample->hits);
    add_if(&row, trace->weighted.items[sample->event - 1], sample->weight);
    add_id(&row, TABLE_STACKS, sample->stack);
    add_build(&row, leaf->module);
    add_if(&row, leaf->has_address, (int64_t)leaf->address);
    return end_row(&row, error);
}

bool trace_sample(struct trace *trace, const struct trace_sample *given, struct error *error)
{
    struct trace_sample sample = *given;
    uint32_t nowhere;
    if (!sample.stack && !(trace_location(trace, (struct trace_position){0}, &nowhere, error) &&
                           trace_stack(trace, 0, nowhere, &sample.stack, error)))
        return false;
    struct total cost = {sample.stack, 0, sample.event, 0, sample.hits, sample.weight};
    if (!account(trace, &cost, error))
        return false;
    sample.weight = cost.weight;
    return trace->options->totals_only ? add_to_total(trace, TABLE_SAMPLES, cost, error)
                                       : write_sample(trace, &sample, error);
}

bool trace_range(struct trace *trace, const struct trace_range *range, struct error *error)
{
    if (range->end <= range->start || range->end - range->start > UINT64_C(1) << 31 ||
        (range->start ^ range->end) >> 63)
        return fail(error, FAULT_CORRUPT, "0x%llx to 0x%llx is no range of code",
                    (unsigned long long)range->start, (unsigned long long)range->end);
    struct total cost = {range->start,  range->end,  range->event,
                         range->module, range->hits, range->weight};
    return account(trace, &cost, error) && add_to_total(trace, TABLE_RANGES, cost, error);
}

static bool write_range(struct trace *trace, const struct total *range, struct error *error)
{
    const struct build_id *build;
    if (!trace_module_build(trace, range->module, &build, error))
        return false;
    struct row row = begin_row(trace, TABLE_RANGES, 0);
    add_id(&row, TABLE_EVENTS, range->event);
    add_id(&row, TABLE_MODULES, range->module);
    add_build(&row, range->module);
    add_if(&row, true, (int64_t)range->start);
    add_if(&row, true, (int64_t)range->end);
    add_number(&row, range->hits);
    add_if(&row, trace->weighted.items[range->event - 1], range->weight);
    return end_row(&row, error);
}

static bool write_module(struct trace *trace, uint32_t number, struct error *error)
{
    struct module *module = &trace->modules.items[number - 1];
    if (!module_match(trace, module, true, error))
        return false;
    struct row row = begin_row(trace, TABLE_MODULES, number);
    add_text(&row, module->path);
    add_build(&row, number);
    add_text(&row, module->matched_by);
    return end_row(&row, error);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct total *a = left, *b = right;
    return COMPARE(a->event, b->event) ?: COMPARE(a->module, b->module) ?: COMPARE(a->start, b->start) ?: COMPARE(a->end, b->end);
}

bool trace_finish(struct trace *trace, struct error *error)
{
    bool ok = true;
    /* Lookups in address order are much faster. */
    vec_sort(&trace->range_totals, compare_ranges);
    for (size_t i = 0; ok && i < trace->stack_totals.count; i++) {
        const struct total *total = &trace->stack_totals.items[i];
        struct trace_sample sample = {total->event, 0,           (uint32_t)total->start, TRACE_NONE,
                                      TRACE_NONE,   total->hits, total->weight};
        ok = write_sample(trace, &sample, error);
    }
    for (size_t i = 0; ok && i < trace->range_totals.count; i++)
        ok = write_range(trace, &trace->range_totals.items[i], error);
    for (uint32_t i = 0; ok && i < trace->modules.count; i++)
        ok = write_module(trace, i + 1, error);
    return ok;
}

const char *trace_jit_directory(const struct trace *trace)
{
    return trace->options->jit_directory;
}

void trace_lost(struct trace *trace, uint64_t count)
{
    trace->lost += MIN(count, INT64_MAX - trace->lost);
}

void trace_warn(struct trace *trace, const char *format, ...)
{
    if (!trace->options->warn || ++trace->warnings > MAX_WARNINGS + 1)
        return;
    struct error warning = {.message = "further warnings are left out"};
    va_list arguments;
    va_start(arguments, format);
    if (trace->warnings <= MAX_WARNINGS)
        vsnprintf(warning.message, sizeof(warning.message), format, arguments);
    va_end(arguments);
    error_prefix(&warning, "%s", trace->name);
    trace->options->warn(trace->options->context, warning.message);
}

void trace_cut_short(struct trace *trace, uint64_t offset)
{
    if (trace->is_cut)
        return;
    trace->is_cut = true;
    trace->warnings = MIN(trace->warnings, MAX_WARNINGS - 1);
    trace_warn(trace,
               "the recording is cut short (truncated) at byte %llu; what came before is used",
               (unsigned long long)offset);
}
