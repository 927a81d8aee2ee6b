/* The SQLite database that Perfetto's trace_processor exports.
 *
 * Perfetto's own profilers unwind with libunwindstack, which has moved each return address into its
 * call. A perf.data file that trace_processor has loaded keeps them as they were recorded. */
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

#include "ingest/arena.h"
#include "ingest/traces/by_id.h"
#include "ingest/traces/formats.h"
#include "ingest/traces/perfetto_db.h"
#include "ingest/traces/sqlite_header.h"

/* What a NULL id is read as. */
#define NO_ID UINT64_MAX

struct mapping {
    uint64_t id, elf_offset, load_bias;
    uint32_t module;
    bool is_kernel, has_addresses, is_placed;
    enum position_kind kind; /* once placed, of rel_pc + shift */
    uint64_t shift;
};

struct frame {
    uint64_t id, mapping, rel_pc;
    const char *name;
};

struct callsite {
    uint64_t id, parent, frame;
    uint32_t stacks[2]; /* with its address as it is, and moved into the call */
    bool is_pending;
};

/* A thread, a process or a session. */
struct task {
    uint64_t id, owner;
    int64_t number;
    const char *name;
    uint32_t stored;
};
typedef VEC(struct task) task_list;

struct pending {
    struct callsite *callsite;
    const struct frame *frame;
    struct mapping *mapping;
    bool moved;
};

struct importer {
    struct trace *trace;
    struct perfetto_db export;
    bool has_return_addresses, has_samples;
    VEC(struct mapping) mappings;
    VEC(struct frame) frames;
    VEC(struct callsite) callsites;
    struct callsite lost_callsite; /* stands for any that was cut off */
    task_list threads, processes, sessions, *loading;
    VEC(struct pending) pending;
    struct arena names;
};

static int64_t number_at(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? TRACE_NONE
                                                           : sqlite3_column_int64(row, column);
}

static uint64_t id_at(sqlite3_stmt *row, int column)
{
    return (uint64_t)number_at(row, column);
}

static uint64_t address_at(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

/* An empty name is NULL. */
static bool copy_name(struct importer *importer, const char *name, const char **ret)
{
    *ret = *name ? arena_copy(&importer->names, bytes_of_string(name)) : NULL;
    return *ret || !*name;
}

static bool load_mapping(void *context, sqlite3_stmt *row, struct error *error)
{
    struct importer *importer = context;
    struct trace *trace = importer->trace;
    const char *path = text_at(row, 1), *id_text = text_at(row, 2);
    struct mapping mapping = {.id = id_at(row, 0),
                              .elf_offset = address_at(row, 3) - address_at(row, 4),
                              .load_bias = address_at(row, 5),
                              .kind = POSITION_RAW};
    struct build_id id;
    if (!build_id_parse(bytes_of_string(id_text), &id))
        id.size = 0;
    /* Perfetto's kernel frames have names and no addresses. It puts a slash before any path. */
    const char *bare = path + (*path == '/');
    mapping.is_kernel = !strcmp(bare, "kernel") || !strncmp(bare, "[kernel", strlen("[kernel"));
    mapping.has_addresses = !mapping.is_kernel && (*bare || id.size);
    if (mapping.is_kernel && !trace_anonymous_module(trace, "[kernel]", &mapping.module, error))
        return false;
    if (mapping.has_addresses) {
        path = !*bare ? id_text : *bare == '[' ? bare : path;
        if (!trace_module(trace, path, build_id_bytes(&id), &mapping.module, error))
            return false;
        struct trace_mapping stored = {mapping.module, TRACE_NONE, address_at(row, 6),
                                       address_at(row, 7), mapping.elf_offset};
        if (!trace_mapping(trace, &stored, error))
            return false;
    }
    return vec_push(&importer->mappings, mapping) || fail_nomem(error);
}

static bool load_frame(void *context, sqlite3_stmt *row, struct error *error)
{
    struct importer *importer = context;
    struct frame frame = {id_at(row, 0), id_at(row, 1), address_at(row, 2), NULL};
    return (copy_name(importer, text_at(row, 3), &frame.name) &&
            vec_push(&importer->frames, frame)) ||
           fail_nomem(error);
}

static bool load_callsite(void *context, sqlite3_stmt *row, struct error *error)
{
    struct importer *importer = context;
    struct callsite site = {.id = id_at(row, 0), .parent = id_at(row, 1), .frame = id_at(row, 2)};
    return vec_push(&importer->callsites, site) || fail_nomem(error);
}

static bool load_task(void *context, sqlite3_stmt *row, struct error *error)
{
    struct importer *importer = context;
    struct task task = {id_at(row, 0), id_at(row, 1), number_at(row, 2), NULL, 0};
    return (copy_name(importer, text_at(row, 3), &task.name) &&
            vec_push(importer->loading, task)) ||
           fail_nomem(error);
}

static bool note_perf_data(void *context, sqlite3_stmt *row, struct error *error)
{
    struct importer *importer = context;
    (void)error;
    const char *type = text_at(row, 0);
    importer->has_return_addresses |= !strcmp(type, "perf") || !strcmp(type, "perf_data");
    return true;
}

/* For tables that an export can do without. */
static bool each_if_there(struct importer *importer, const char *sql, row_visitor *visit,
                          struct error *error)
{
    return !perfetto_db_can_run(&importer->export, sql) ||
           perfetto_db_each(&importer->export, sql, visit, importer, error);
}

static bool load_tasks(struct importer *importer, const char *sql, task_list *ret,
                       struct error *error)
{
    importer->loading = ret;
    bool ok = each_if_there(importer, sql, load_task, error);
    vec_sort(ret, compare_ids);
    return ok;
}

static bool load_tables(struct importer *importer, struct error *error)
{
    struct perfetto_db *export = &importer->export;
    if (!perfetto_db_each(export,
                          "SELECT id, name, build_id, exact_offset, start_offset, load_bias, start,"
                          " [end] FROM stack_profile_mapping",
                          load_mapping, importer, error) ||
        !perfetto_db_each(export, "SELECT id, mapping, rel_pc, name FROM stack_profile_frame",
                          load_frame, importer, error) ||
        !perfetto_db_each(export, "SELECT id, parent_id, frame_id FROM stack_profile_callsite",
                          load_callsite, importer, error))
        return false;
    if (!vec_sort_by_id(&importer->mappings) || !vec_sort_by_id(&importer->frames) ||
        !vec_sort_by_id(&importer->callsites))
        return fail(error, FAULT_CORRUPT, "two mappings, frames or callsites have the same id");
    return load_tasks(importer, "SELECT utid, upid, tid, name FROM thread", &importer->threads,
                      error) &&
           load_tasks(importer, "SELECT upid, NULL, pid, NULL FROM process", &importer->processes,
                      error) &&
           load_tasks(importer,
                      "SELECT perf_session_id, NULL, NULL, name FROM perf_counter_track"
                      " WHERE is_timebase",
                      &importer->sessions, error) &&
           each_if_there(importer, "SELECT str_value FROM metadata WHERE name = 'trace_type'",
                         note_perf_data, error);
}

static uint64_t round_down(uint64_t value, uint64_t alignment)
{
    return alignment ? value - value % alignment : value;
}

/* rel_pc is a file offset plus the load bias that the recorder found, which some leave at 0. The
 * true bias comes from the executable segment. */
static bool place_mapping(struct importer *importer, struct mapping *mapping, struct error *error)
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
    mapping->is_placed = true;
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

static bool store_frame(struct importer *importer, const struct pending *step, uint32_t *stack,
                        struct error *error)
{
    struct mapping *mapping = step->mapping;
    struct trace_position position = {0, POSITION_RAW, step->frame->rel_pc, step->frame->name};
    if (mapping) {
        if (mapping->has_addresses && !mapping->is_placed &&
            !place_mapping(importer, mapping, error))
            return false;
        position.module = mapping->module;
        position.kind = mapping->kind;
        position.value += mapping->shift;
    }
    position.value -= step->moved && position.value;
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
    for (bool is_leaf = true, callee_in_kernel = false; id != NO_ID; is_leaf = false) {
        struct pending step;
        if (!find_callsite(importer, id, &step, error))
            return false;
        /* Where the kernel was entered is no return address either. */
        bool in_kernel = step.mapping && step.mapping->is_kernel;
        step.moved = importer->has_return_addresses && !is_leaf && (in_kernel || !callee_in_kernel);
        if ((*ret = step.callsite->stacks[step.moved]))
            break;
        if (!vec_push(&importer->pending, step))
            return fail_nomem(error);
        step.callsite->is_pending = true;
        callee_in_kernel = in_kernel;
        id = step.callsite->parent;
    }
    while (importer->pending.count) {
        const struct pending *step = &importer->pending.items[--importer->pending.count];
        if (!store_frame(importer, step, ret, error))
            return false;
        step->callsite->stacks[step->moved] = *ret;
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

static bool store_samples(struct importer *importer, struct error *error)
{
    const char *samples = "SELECT ts, cpu, utid, callsite_id, perf_session_id FROM perf_sample";
    if (!perfetto_db_can_run(&importer->export, samples))
        samples = "SELECT ts, cpu, utid, callsite_id FROM perf_sample";
    /* Rows for frees are negative. */
    return perfetto_db_each(&importer->export, samples, store_sample, importer, error) &&
           each_if_there(importer,
                         "SELECT ts, count, size, callsite_id FROM heap_profile_allocation"
                         " WHERE size > 0",
                         store_allocation, error);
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
    return !perfetto_db_can_run(export, "SELECT 1 FROM symlite_meta") ||
           fail(error, FAULT_FORMAT, "it is an archive, not a recording, and has none imported");
}

static bool read_perfetto(struct stream *stream, struct trace *trace, struct error *error)
{
    struct importer importer = {.trace = trace, .lost_callsite.parent = NO_ID};
    bool ok = perfetto_db_open(stream, &importer.export, error) &&
              check_kind(&importer.export, error) && load_tables(&importer, error) &&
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
