/* The tables and views of a trace database, which docs/traces.md describes, and their version. */
#pragma once

#include "schema/base/error.h"
#include "schema/base/sqlite.h"

enum { TRACE_FORMAT_VERSION = 2 };

#define UNIT_TIME "nanoseconds"

/* The name of the location that stands for the callers which a missing build has kept unknown. */
#define TRACE_CUT_STACK "[cut stack]"

/* A location's address, even if its build came into the archive after the import. Its mapping tells
 * the layouts of one build apart. */
#define TRACE_ADDRESS                                                                              \
    "coalesce(l.addr, (SELECT sym_from_offset(l.build_id, l.file_offset, g.start_addr,"            \
    " g.end_addr, g.file_offset) FROM (SELECT 1) LEFT JOIN mappings AS g"                          \
    " ON g.module_id = l.module_id AND l.file_offset >= g.file_offset"                             \
    " AND l.file_offset - g.file_offset < g.end_addr - g.start_addr"                               \
    " WHERE l.build_id IS NOT NULL AND l.file_offset IS NOT NULL))"

/* Open a database, distrusting what it holds; with a NULL path, one in memory. Only with `create`
 * can it be written, or need it not exist. FAULT_FORMAT means that it is no SQLite database. */
bool trace_db_open(const char *path, bool create, sqlite3 **ret, struct error *error);

/* Whether it has the trace tables. Fails if they are not real tables, or of a newer format. */
bool trace_db_check(sqlite3 *db, bool *ret_present, struct error *error);

/* Start a transaction, and create or migrate the tables. */
bool trace_db_begin(sqlite3 *db, struct error *error);

/* Commit if `ok`, else roll back. True if it committed. */
bool trace_db_end(sqlite3 *db, bool ok, struct error *error);

/* NULL on failure. */
sqlite3_stmt *trace_db_prepare(sqlite3 *db, const char *sql, struct error *error);

/* Set `error` from the connection's last failure, and yield false. */
bool trace_db_failed(sqlite3 *db, struct error *error);
