/* From a recording to rows of a trace database. */
#pragma once

#include "ingest/traces/options.h"
#include "ingest/traces/repeats.h"

struct import_result {
    int64_t recording; /* its row */
    const char *format;
    enum repeat repeat;
    uint64_t lost;
    bool follows_frame_pointers;
};

/* Whether a regular file or a directory starts like a recording. */
bool is_recording(const char *path);

/* Store one recording in one transaction. "-" is standard input. Messages start with the path, or
 * with the database's if that is at fault. */
bool trace_import(sqlite3 *db, const char *path, const struct import_options *options,
                  struct import_result *ret, struct error *error);

/* A source that only the caller can read, such as a core dump. */
struct trace;
struct trace_reader {
    const char *format;
    bool (*read)(void *context, struct trace *trace, struct error *error);
    void *context;
};

/* trace_import() for a file that `reader` reads by itself. */
bool trace_import_with(sqlite3 *db, const char *path, const struct trace_reader *reader,
                       const struct import_options *options, struct import_result *ret,
                       struct error *error);
