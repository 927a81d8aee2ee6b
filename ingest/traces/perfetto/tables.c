#include "ingest/traces/perfetto/tables.h"

#include <stdio.h>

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

static bool store_mapping(struct importer *importer, struct mapping *mapping, const char *path,
                          const char *id_text, struct error *error)
{
    struct module_clues clues = {.path = path};
    if (!build_id_parse(bytes_of_string(id_text), &clues.id))
        clues.id.size = 0;
    /* Perfetto puts a slash before any path. */
    const char *bare = path + (*path == '/');
    clues.path = !*bare ? id_text : *bare == '[' ? bare : path;
    struct file_mapping range = {mapping->start, mapping->end, mapping->elf_offset, true};
    mapping->is_kernel = kernel_mapping_parse(clues.path, &range, &mapping->place);
    /* The kernel frames of its own profiler have names and no addresses. */
    if (!strcmp(bare, "kernel") || (mapping->is_kernel && !mapping->place.address))
        return trace_anonymous_module(importer->trace, "[kernel]", &mapping->module, error);
    mapping->has_addresses = *bare || clues.id.size;
    if (!mapping->has_addresses)
        return true;
    if (mapping->is_kernel)
        kernel_clues(mapping->place, &clues);
    if (!trace_module(importer->trace, &clues, &mapping->module, error))
        return false;
    struct trace_mapping stored = {mapping->module, TRACE_NONE, mapping->start, mapping->end,
                                   mapping->is_kernel ? 0 : mapping->elf_offset};
    return trace_mapping(importer->trace, &stored, error);
}

static bool load_mapping(void *context, sqlite3_stmt *row, struct error *error)
{
    struct importer *importer = context;
    struct mapping mapping = {.id = id_at(row, 0),
                              .elf_offset = address_at(row, 3) - address_at(row, 4),
                              .load_bias = address_at(row, 5),
                              .start = address_at(row, 6),
                              .end = address_at(row, 7),
                              .kind = POSITION_RAW};
    const char *path = arena_copy(&importer->names, bytes_of_string(text_at(row, 1)));
    if (!path)
        return fail_nomem(error);
    return store_mapping(importer, &mapping, path, text_at(row, 2), error) &&
           (vec_push(&importer->mappings, mapping) || fail_nomem(error));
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

bool perfetto_each_if_there(struct importer *importer, const char *sql, row_visitor *visit,
                            struct error *error)
{
    return !perfetto_db_can_run(&importer->export, sql) ||
           perfetto_db_each(&importer->export, sql, visit, importer, error);
}

static bool load_tasks(struct importer *importer, const char *sql, task_list *ret,
                       struct error *error)
{
    importer->loading = ret;
    bool ok = perfetto_each_if_there(importer, sql, load_task, error);
    vec_sort(ret, compare_ids);
    return ok;
}

bool perfetto_load_tables(struct importer *importer, struct error *error)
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
                      &importer->sessions, error);
}
