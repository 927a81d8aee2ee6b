/* From a recording to rows of a trace database. */
#pragma once

#include "ingest/traces/options.h"
#include "ingest/traces/repeats.h"

struct import_result {
    int64_t recording; /* its row */
    const char *format;
    enum repeat repeat;
    uint64_t lost;
};

/* Whether a regular file or a directory starts like a recording. */
bool is_recording(const char *path);

/* Store one recording in one transaction. "-" is standard input. Messages start with the path, or
 * with the database's if that is at fault. */
bool trace_import(sqlite3 *db, const char *path, const struct import_options *options,
                  struct import_result *ret, struct error *error);
