/* The SQLite database that Perfetto's trace_processor exports.
 *
 * Each return address has been moved into its call: by libunwindstack in Perfetto's own profilers,
 * and by trace_processor when it loads a perf.data file. */
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

#include "ingest/traces/formats.h"
#include "ingest/traces/perfetto/tables.h"
#include "ingest/traces/sqlite_header.h"

static uint64_t round_down(uint64_t value, uint64_t alignment)
{
    return alignment ? value - value % alignment : value;
}

/* rel_pc is a file offset plus the load bias that the recorder found, which some leave at 0. The
 * true bias comes from the executable segment. */
static bool locate_mapping(struct importer *importer, struct mapping *mapping, struct error *error)
{
    const struct trace_builds *archive = trace_archive(importer->trace);
    const struct build_id *build;
    segment_list segments = {0};
    bool true_offsets = false;
    bool ok =
        trace_module_build(importer->trace, mapping->module, &build, error) &&
        (!build || archive->segments(archive->context, build, &segments, &true_offsets, error));
    const struct segment *code = NULL;
    for (size_t i = 0; ok && i < segments.count; i++) {
        const struct segment *segment = &segments.items[i];
        if (segment->flags & PF_X &&
            (!code || (true_offsets && round_down(segment->offset, segment->alignment) ==
                                           round_down(mapping->elf_offset, segment->alignment))))
            code = segment;
    }
    mapping->is_located = true;
    mapping->kind = code || mapping->load_bias ? POSITION_ADDRESS : POSITION_FILE_OFFSET;
    if (code) {
        uint64_t address = round_down(code->address, code->alignment);
        uint64_t offset = round_down(mapping->elf_offset, code->alignment);
        if (address > offset && address - offset > mapping->load_bias)
            mapping->shift = address - offset - mapping->load_bias;
    }
    free(segments.items);
    return ok;
}

static bool find_position(struct importer *importer, struct mapping *mapping,
                          struct trace_position *position, struct error *error)
{
    position->module = mapping->module;
    if (!mapping->has_addresses)
        return true;
    if (mapping->is_kernel) {
        position->value += mapping->start - mapping->elf_offset - mapping->load_bias;
        return position->value < mapping->start || position->value >= mapping->end ||
               kernel_position(importer->trace, mapping->place, &mapping->anchor, position, error);
    }
    if (!mapping->is_located && !locate_mapping(importer, mapping, error))
        return false;
    position->kind = mapping->kind;
    position->value += mapping->shift;
    return true;
}

static bool store_frame(struct importer *importer, const struct pending *step, uint32_t *stack,
                        struct error *error)
{
    struct trace_position position = {0, POSITION_RAW, step->frame->rel_pc,
                                      .name = step->frame->name};
    if (step->mapping && !find_position(importer, step->mapping, &position, error))
        return false;
    uint32_t location;
    return trace_location(importer->trace, position, &location, error) &&
           trace_stack(importer->trace, *stack, location, stack, error);
}

/* What an export that was cut short refers to may be gone. In a whole one that is damage. */
static bool allow_missing(const struct importer *importer, const char *kind, uint64_t id,
                          struct error *error)
{
    return importer->export.is_cut ||
           fail(error, FAULT_CORRUPT, "%s %" PRId64 " is used but not defined", kind, (int64_t)id);
}

static bool find_callsite(struct importer *importer, uint64_t id, struct pending *ret,
                          struct error *error)
{
    static const struct frame lost_frame = {NO_ID, NO_ID, 0, NULL};
    *ret = (struct pending){vec_find_by_id(&importer->callsites, id), .frame = &lost_frame};
    if (!ret->callsite) {
        ret->callsite = &importer->lost_callsite;
        return allow_missing(importer, "callsite", id, error);
    }
    const struct frame *frame = vec_find_by_id(&importer->frames, ret->callsite->frame);
    if (!frame && !allow_missing(importer, "frame", ret->callsite->frame, error))
        return false;
    ret->frame = frame ?: &lost_frame;
    ret->mapping = vec_find_by_id(&importer->mappings, ret->frame->mapping);
    if (!ret->mapping && ret->frame->mapping != NO_ID &&
        !allow_missing(importer, "mapping", ret->frame->mapping, error))
        return false;
    return !ret->callsite->is_pending ||
           fail(error, FAULT_CORRUPT, "callsite %" PRId64 " is its own ancestor", (int64_t)id);
}

/* Climb to a callsite that has its stack, or to the top, and then store those on the way down. */
static bool store_stack(struct importer *importer, uint64_t id, uint32_t *ret, struct error *error)
{
    *ret = 0;
    importer->has_samples = true;
    while (id != NO_ID) {
        struct pending step;
        if (!find_callsite(importer, id, &step, error))
            return false;
        if ((*ret = step.callsite->stack))
            break;
        if (!vec_push(&importer->pending, step))
            return fail_nomem(error);
        step.callsite->is_pending = true;
        id = step.callsite->parent;
    }
    while (importer->pending.count) {
        const struct pending *step = &importer->pending.items[--importer->pending.count];
        if (!store_frame(importer, step, ret, error))
            return false;
        step->callsite->stack = *ret;
        step->callsite->is_pending = false;
    }
    return true;
}

static bool store_thread(struct importer *importer, uint64_t id, uint32_t *ret, struct error *error)
{
    struct task *thread = vec_find_by_id(&importer->threads, id);
    if (thread && !thread->stored) {
        const struct task *process = vec_find_by_id(&importer->processes, thread->owner);
        if (!trace_thread(importer->trace, process ? process->number : TRACE_NONE, thread->number,
                          thread->name, &thread->stored, error))
            return false;
    }
    *ret = thread ? thread->stored : 0;
    return true;
}

/* Each session samples an event of its own. */
static bool store_event(struct importer *importer, uint64_t id, uint32_t *ret, struct error *error)
{
    const struct task *session = vec_find_by_id(&importer->sessions, id);
    char made_up[32] = "samples";
    if (id && id != NO_ID)
        snprintf(made_up, sizeof(made_up), "samples-%" PRIu64, id);
    return trace_event(importer->trace, session && session->name ? session->name : made_up, NULL,
                       ret, error);
}

static bool store_sample(void *context, sqlite3_stmt *row, struct error *error)
{
    struct importer *importer = context;
    struct trace_sample sample = {
        .timestamp = number_at(row, 0), .cpu = number_at(row, 1), .hits = 1, .weight = TRACE_NONE};
    uint64_t session = sqlite3_column_count(row) > 4 ? id_at(row, 4) : NO_ID;
    return store_event(importer, session, &sample.event, error) &&
           store_thread(importer, id_at(row, 2), &sample.thread, error) &&
           store_stack(importer, id_at(row, 3), &sample.stack, error) &&
           trace_sample(importer->trace, &sample, error);
}

static bool store_other_sample(void *context, sqlite3_stmt *row, struct error *error)
{
    struct importer *importer = context;
    struct trace_sample sample = {
        .timestamp = number_at(row, 0), .cpu = TRACE_NONE, .hits = 1, .weight = TRACE_NONE};
    const char *source = (const char *)sqlite3_column_text(row, 3);
    return trace_event(importer->trace, source ?: "samples", NULL, &sample.event, error) &&
           store_thread(importer, id_at(row, 1), &sample.thread, error) &&
           store_stack(importer, id_at(row, 2), &sample.stack, error) &&
           trace_sample(importer->trace, &sample, error);
}

static bool store_allocation(void *context, sqlite3_stmt *row, struct error *error)
{
    struct importer *importer = context;
    struct trace_sample sample = {.timestamp = number_at(row, 0),
                                  .cpu = TRACE_NONE,
                                  .hits = MAX(number_at(row, 1), 0),
                                  .weight = MAX(number_at(row, 2), 0)};
    return trace_event(importer->trace, "alloc_space", "bytes", &sample.event, error) &&
           store_stack(importer, id_at(row, 3), &sample.stack, error) &&
           trace_sample(importer->trace, &sample, error);
}

/* A table of samples, and the queries for its forms, the best first. */
struct sample_table {
    const char *name;
    row_visitor *store;
    const char *queries[3];
};

#define OF_OTHER_SOURCES " WHERE source IS NOT 'linux.perf'"

static const struct sample_table perf_samples = {
    "perf_sample",
    store_sample,
    {"SELECT ts, cpu, utid, callsite_id, perf_session_id FROM perf_sample",
     "SELECT ts, cpu, utid, callsite_id FROM perf_sample"}};

/* It has the rows of all the others, from v58. */
static const struct sample_table stack_samples = {
    "stack_sample",
    store_other_sample,
    {"SELECT ts, utid, callsite_id, source FROM stack_sample" OF_OTHER_SOURCES,
     "SELECT ts, t.utid, callsite_id, source FROM stack_sample LEFT JOIN stack_sample_task_context "
     "AS t ON t.id = task_context_id" OF_OTHER_SOURCES,
     "SELECT ts, NULL, callsite_id, source FROM stack_sample" OF_OTHER_SOURCES}};

static const struct sample_table older_tables[] = {
    {"cpu_profile_stack_sample",
     store_other_sample,
     {"SELECT ts, utid, callsite_id, 'cpu_profile' FROM cpu_profile_stack_sample"}},
    {"instruments_sample",
     store_other_sample,
     {"SELECT ts, utid, callsite_id, 'instruments' FROM instruments_sample"}}};

/* Rows for frees are negative. */
static const struct sample_table allocations = {
    "heap_profile_allocation",
    store_allocation,
    {"SELECT ts, count, size, callsite_id FROM heap_profile_allocation WHERE size > 0"}};

/* NULL if none can be run. */
static const char *query_of(struct importer *importer, const struct sample_table *table)
{
    for (size_t i = 0; i < COUNT_OF(table->queries) && table->queries[i]; i++)
        if (perfetto_db_can_run(&importer->export, table->queries[i]))
            return table->queries[i];
    return NULL;
}

static bool warn_of_table(void *context, sqlite3_stmt *row, struct error *error)
{
    (void)error;
    trace_warn(context, "its table %s cannot be read, so any samples there are left out",
               sqlite3_column_text(row, 0));
    return true;
}

static bool store_table(struct importer *importer, const struct sample_table *table,
                        struct error *error)
{
    const char *query = query_of(importer, table);
    if (query)
        return perfetto_db_each(&importer->export, query, table->store, importer, error);
    char listed[128];
    snprintf(listed, sizeof(listed), "SELECT name FROM sqlite_master WHERE name = '%s'",
             table->name);
    return perfetto_db_each(&importer->export, listed, warn_of_table, importer->trace, error);
}

static bool store_samples(struct importer *importer, struct error *error)
{
    /* Every export has this one, so SQLite is left to say what is wrong with it. */
    const char *query = query_of(importer, &perf_samples) ?: perf_samples.queries[1];
    if (!perfetto_db_each(&importer->export, query, store_sample, importer, error) ||
        !store_table(importer, &stack_samples, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(older_tables) && !query_of(importer, &stack_samples); i++)
        if (!store_table(importer, &older_tables[i], error))
            return false;
    return store_table(importer, &allocations, error);
}

/* Any SQLite database comes here, so say what it is instead. */
static bool check_kind(struct perfetto_db *export, struct error *error)
{
    if (perfetto_db_can_run(export, "SELECT 1 FROM stack_profile_frame"))
        return true;
    if (perfetto_db_can_run(export, "SELECT 1 FROM trace_meta"))
        return fail(error, FAULT_FORMAT, "it is a trace database, not a recording: %s",
                    export->is_cut ? "it is cut short, so copy it again"
                                   : "report reads it, from a plain file");
    if (perfetto_db_can_run(export, "SELECT 1 FROM symlite_meta"))
        return fail(error, FAULT_FORMAT,
                    "it is an archive, not a recording, and has none imported");
    return export->is_cut || !perfetto_db_can_run(export, "SELECT 1 FROM sqlite_master") ||
           fail(error, FAULT_FORMAT,
                "it is not Perfetto's export, having no table stack_profile_frame; to report on "
                "tables of your own, give --query");
}

static bool read_perfetto(struct stream *stream, struct trace *trace, struct error *error)
{
    struct importer importer = {.trace = trace, .lost_callsite.parent = NO_ID};
    bool ok = perfetto_db_open(stream, &importer.export, error) &&
              check_kind(&importer.export, error) && perfetto_load_tables(&importer, error) &&
              store_samples(&importer, error);
    if (ok && importer.export.is_cut && (ok = importer.has_samples || perfetto_db_lost_all(error)))
        trace_cut_short(trace, importer.export.size);
    perfetto_db_close(&importer.export);
    free(importer.mappings.items);
    free(importer.frames.items);
    free(importer.callsites.items);
    free(importer.threads.items);
    free(importer.processes.items);
    free(importer.sessions.items);
    free(importer.pending.items);
    arena_clear(&importer.names);
    return ok;
}

const struct trace_format perfetto_format = {"perfetto", starts_as_sqlite, read_perfetto};
