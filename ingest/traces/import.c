#include "ingest/traces/import.h"

#include "ingest/traces/formats.h"
#include "ingest/traces/writer.h"
#include "schema/path.h"
#include "schema/trace_tables.h"

static const struct trace_format *const formats[] = {
    &perf_format,       &perfetto_format, &etrace_format, &qemu_format,
    &gperftools_format, &pprof_format,    NULL,
};

static bool detect(struct stream *stream, const struct trace_format **ret, struct error *error)
{
    struct bytes head;
    if (!stream_peek(stream, TRACE_HEAD_SIZE, &head, error))
        return false;
    if (!head.size)
        return fail(error, FAULT_FORMAT, "it is empty");
    if (head.size >= 4 && !memcmp(head.data, "\177ELF", 4))
        return fail(error, FAULT_FORMAT, "it is an ELF file, not a recording");
    for (const struct trace_format *const *format = formats; *format; format++) {
        *ret = *format;
        if ((*format)->detect(head))
            return true;
    }
    return fail(error, FAULT_FORMAT,
                "not a recording: it is no perf.data, pprof profile, Perfetto SQLite export, "
                "QEMU log or etrace file");
}

/* Run one statement with up to four parameters: a text, and numbers that are NULL if negative. */
static bool run(struct trace *trace, const char *sql, const char *text, const int64_t numbers[3],
                struct error *error)
{
    sqlite3_stmt *statement = trace_db_prepare(trace->db, sql, error);
    if (statement) {
        sqlite3_bind_text(statement, 1, text, -1, SQLITE_STATIC);
        for (int i = 0; i < 3; i++)
            if (numbers[i] >= 0)
                sqlite3_bind_int64(statement, i + 2, numbers[i]);
    }
    trace->db_failed = !statement || (sqlite3_step(statement) != SQLITE_DONE &&
                                      !trace_db_failed(trace->db, error));
    sqlite3_finalize(statement);
    return !trace->db_failed;
}

#define SAME_FILE "(SELECT id FROM recordings WHERE path = ?1 AND size = ?2 AND modified = ?3)"
#define ITS_EVENTS "(SELECT id FROM events WHERE recording_id IN " SAME_FILE ")"

/* Importing a file again must not count it twice. */
static bool add_recording(struct trace *trace, const char *path, const struct stream *stream,
                          struct import_result *ret, struct error *error)
{
    static const char *const removals[] = {
        "DELETE FROM samples WHERE event_id IN " ITS_EVENTS,
        "DELETE FROM ranges WHERE event_id IN " ITS_EVENTS,
        "DELETE FROM events WHERE recording_id IN " SAME_FILE,
        "DELETE FROM threads WHERE recording_id IN " SAME_FILE,
        "DELETE FROM modules WHERE recording_id IN " SAME_FILE,
        "DELETE FROM mappings WHERE recording_id IN " SAME_FILE,
        "DELETE FROM locations WHERE recording_id IN " SAME_FILE,
        "DELETE FROM stacks WHERE recording_id IN " SAME_FILE,
    };
    struct stat status;
    int64_t numbers[3] = {-1, -1, -1};
    bool is_input = !strcmp(path, "-");
    if (!is_input && stream_status(stream, &status)) {
        numbers[0] = status.st_size;
        numbers[1] =
            status.st_mtim.tv_sec % (INT64_MAX / 1000000000) * 1000000000 + status.st_mtim.tv_nsec;
    }
    char *absolute = is_input ? strdup(path) : path_absolute(path);
    bool ok = (absolute || fail_nomem(error)) &&
              run(trace, "UPDATE recordings SET complete = 0 WHERE id IN " SAME_FILE, absolute,
                  numbers, error);
    ret->replaced = ok && sqlite3_changes(trace->db);
    for (size_t i = 0; ok && ret->replaced && i < COUNT_OF(removals); i++)
        ok = run(trace, removals[i], absolute, numbers, error);
    ok = ok &&
         run(trace, "DELETE FROM recordings WHERE id IN " SAME_FILE, absolute, numbers, error) &&
         run(trace, "INSERT INTO recordings(path, size, modified) VALUES (?1, ?2, ?3)", absolute,
             numbers, error);
    ret->recording = trace->recording = sqlite3_last_insert_rowid(trace->db);
    free(absolute);
    return ok;
}

static bool store(struct trace *trace, const char *path, const struct trace_format *format,
                  struct stream *stream, struct import_result *ret, struct error *error)
{
    if (!add_recording(trace, path, stream, ret, error) || !trace_start(trace, error) ||
        !format->read(stream, trace, error))
        return false;
    if (stream_was_cut(stream))
        trace_cut_short(trace, stream_offset(stream));
    ret->format = format->name;
    ret->lost = trace->lost;
    return trace_finish(trace, error) &&
           run(trace, "UPDATE recordings SET format = ?1, complete = ?2, lost = ?3 WHERE id = ?4",
               format->name, (int64_t[]){!trace->is_cut, (int64_t)trace->lost, trace->recording},
               error);
}

bool trace_import(sqlite3 *db, const char *path, const struct import_options *options,
                  struct import_result *ret, struct error *error)
{
    struct trace trace = {db, options, .name = strcmp(path, "-") ? path : "standard input"};
    struct stream *stream = NULL;
    const struct trace_format *format;
    *ret = (struct import_result){0};
    bool ok = stream_open(path, &stream, error) && detect(stream, &format, error);
    if (ok && (trace.db_failed = !trace_db_begin(db, error)))
        ok = false;
    ok = ok && store(&trace, path, format, stream, ret, error);
    if (!ok && !trace.db_failed)
        error_prefix(error, "%s", trace.name);
    trace_clear(&trace);
    stream_close(stream);
    return trace_db_end(db, ok, error);
}
