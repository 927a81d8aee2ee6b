#include "ingest/traces/import.h"

#include "ingest/traces/formats.h"
#include "ingest/traces/repeats.h"
#include "ingest/traces/rows.h"
#include "schema/base/path.h"
#include "schema/traces/trace_tables.h"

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
        return fail(error, FAULT_FORMAT,
                    "it is an ELF file, not a recording; a core dump must be a file, unpacked "
                    "unless it is zstd's");
    for (const struct trace_format *const *format = formats; *format; format++) {
        *ret = *format;
        if ((*format)->detect(head))
            return true;
    }
    return fail(error, FAULT_FORMAT,
                "not a recording: it is no perf.data, pprof profile, Perfetto SQLite export, "
                "QEMU log, etrace file or core dump");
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

static void describe_file(const struct stream *stream, struct recorder *ret)
{
    struct stat status;
    struct timespec created, modified;
    stream_times(stream, &created, &modified);
    ret->created = nanoseconds_of(created);
    ret->modified = nanoseconds_of(modified);
    ret->size = stream_status(stream, &status) ? MIN(status.st_size, INT64_MAX / 1000) : 0;
}

static bool add_recording(struct trace *trace, const char *path, struct error *error)
{
    const struct recorder *recorder = &trace->recorder;
    bool is_input = !strcmp(path, "-"), is_file = !is_input && recorder->size;
    char *absolute = is_input ? strdup(path) : path_absolute(path);
    if (!absolute)
        return fail_nomem(error);
    const int64_t numbers[3] = {is_file ? recorder->size : -1, is_file ? recorder->modified : -1,
                                -1};
    bool ok = run(trace, "INSERT INTO recordings(path, size, modified) VALUES (?1, ?2, ?3)",
                  absolute, numbers, error);
    trace->recording = sqlite3_last_insert_rowid(trace->db);
    free(absolute);
    return ok;
}

/* Importing a recording again must not count it twice. */
static bool replace_earlier(struct trace *trace, const char *path, struct stream *stream,
                            struct import_result *ret, struct error *error)
{
    uint8_t digest[HASH128_SIZE];
    if (!stream_end_digest(stream, digest, error))
        return false;
    trace->db_failed =
        !repeats_resolve(trace->db, &ret->recording, path, digest, &ret->repeat, error);
    return !trace->db_failed;
}

static bool store(struct trace *trace, const char *path, const struct trace_reader *reader,
                  struct stream *stream, struct import_result *ret, struct error *error)
{
    bool is_kept = !trace->options->is_temporary;
    describe_file(stream, &trace->recorder);
    if (is_kept && !stream_begin_digest(stream, error))
        return false;
    if (!add_recording(trace, path, error) || !rows_start(trace, error))
        return false;
    trace->db_failed = is_kept && !repeats_recall(trace->db, path, &trace->proven, error);
    if (trace->db_failed || !reader->read(reader->context, trace, error))
        return false;
    if (stream_was_cut(stream))
        trace_cut_short(trace, stream_offset(stream));
    *ret = (struct import_result){trace->recording, reader->format, .lost = trace->lost,
                                  trace->follows_frame_pointers};
    if (!trace_finish(trace, error) ||
        !run(trace, "UPDATE recordings SET format = ?1, complete = ?2, lost = ?3 WHERE id = ?4",
             reader->format, (int64_t[]){!trace->is_cut, (int64_t)trace->lost, trace->recording},
             error))
        return false;
    return !is_kept || replace_earlier(trace, path, stream, ret, error);
}

bool is_recording(const char *path)
{
    struct stream *stream = NULL;
    const struct trace_format *format;
    struct error is_not;
    bool is_one = stream_open(path, &stream, &is_not) && detect(stream, &format, &is_not);
    stream_close(stream);
    return is_one;
}

struct stream_reading {
    const struct trace_format *format;
    struct stream *stream;
};

static bool read_stream(void *context, struct trace *trace, struct error *error)
{
    const struct stream_reading *reading = context;
    return reading->format->read(reading->stream, trace, error);
}

bool trace_import_with(sqlite3 *db, const char *path, const struct trace_reader *reader,
                       const struct import_options *options, struct import_result *ret,
                       struct error *error)
{
    struct trace trace = {db, options, .name = strcmp(path, "-") ? path : "standard input"};
    struct stream_reading reading = {0};
    *ret = (struct import_result){0};
    bool ok = stream_open(path, &reading.stream, error) &&
              (reader || detect(reading.stream, &reading.format, error));
    struct trace_reader detected = {NULL, read_stream, &reading};
    if (ok && !reader)
        detected.format = reading.format->name;
    if (ok && (trace.db_failed = !trace_db_begin(db, error)))
        ok = false;
    ok = ok && store(&trace, path, reader ?: &detected, reading.stream, ret, error);
    if (!ok && !trace.db_failed)
        error_prefix(error, "%s", trace.name);
    trace_clear(&trace);
    stream_close(reading.stream);
    return trace_db_end(db, ok, error);
}

bool trace_import(sqlite3 *db, const char *path, const struct import_options *options,
                  struct import_result *ret, struct error *error)
{
    return trace_import_with(db, path, NULL, options, ret, error);
}
