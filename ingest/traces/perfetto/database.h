/* Queries on a stranger's SQLite file whose tables may be views, and so programs. They may call
 * only a few plain functions, and get time and output in proportion to the file's size. */
#pragma once

#include "ingest/traces/stream.h"
#include "schema/base/sqlite.h"

struct perfetto_db {
    sqlite3 *db;
    bool is_cut; /* then a query gives the rows that can be read, and is no failure */
    uint8_t *image;
    size_t size;
    double deadline;     /* in seconds of this thread's processor time */
    uint64_t bytes_left; /* of rows */
    bool overspent;
};

/* *ret is zeroed, and must not move. Close it even after a failure. */
bool perfetto_db_open(struct stream *stream, struct perfetto_db *ret, struct error *error);
void perfetto_db_close(struct perfetto_db *export);

/* Fail because nothing of use is left of an export that was cut short. */
bool perfetto_db_lost_all(struct error *error);

/* Whether the file has the tables and columns that a query needs, in a form that can be read. */
bool perfetto_db_can_run(struct perfetto_db *export, const char *sql);

typedef bool row_visitor(void *context, sqlite3_stmt *row, struct error *error);

bool perfetto_db_each(struct perfetto_db *export, const char *sql, row_visitor *visit,
                      void *context, struct error *error);
