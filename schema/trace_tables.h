/* The tables and views of a trace database, which docs/traces.md describes, and their version. */
#pragma once

#include "schema/error.h"
#include "schema/sqlite.h"

enum { TRACE_FORMAT_VERSION = 1 };

#define UNIT_TIME "nanoseconds"

/* The share of r.weight that falls before an address in range r. It cannot overflow. */
#define TRACE_SHARE_BEFORE(address)                                                                \
    "(r.weight / (r.end_addr - r.start_addr) * (" address " - r.start_addr)"                       \
    " + r.weight % (r.end_addr - r.start_addr) * (" address " - r.start_addr)"                     \
    " / (r.end_addr - r.start_addr))"

/* The query of the view range_parts, for programs that do not trust a file's views. It cuts each
 * range where its line changes. The hits go to the first part and the weight is shared by bytes;
 * what no function covers is one more part, with no address. */
// clang-format off
#define TRACE_RANGE_PARTS                                                                          \
    "WITH known AS MATERIALIZED (SELECT r.id, l.start_addr, l.end_addr,"                           \
    " iif(l.start_addr = r.start_addr, r.hits, 0) AS hits, "                                       \
    TRACE_SHARE_BEFORE("l.end_addr") " - " TRACE_SHARE_BEFORE("l.start_addr") " AS weight"         \
    " FROM ranges AS r, sym_lines(r.build_id, r.start_addr, r.end_addr) AS l),"                    \
    " sums AS (SELECT id, sum(end_addr - start_addr) AS size, sum(hits) AS hits,"                  \
    " sum(weight) AS weight FROM known GROUP BY id)"                                               \
    " SELECT r.id AS range_id, r.event_id, r.module_id, r.build_id, k.start_addr AS addr,"         \
    " k.end_addr - k.start_addr AS size, k.hits, k.weight"                                         \
    " FROM known AS k JOIN ranges AS r USING (id)"                                                 \
    " UNION ALL SELECT r.id, r.event_id, r.module_id, r.build_id, NULL,"                           \
    " r.end_addr - r.start_addr - ifnull(s.size, 0), r.hits - ifnull(s.hits, 0),"                  \
    " r.weight - ifnull(s.weight, 0)"                                                              \
    " FROM ranges AS r LEFT JOIN sums AS s USING (id)"                                             \
    " WHERE s.size IS NOT r.end_addr - r.start_addr"
// clang-format on

/* A location's address, even if its build came into the archive after the import. */
#define TRACE_ADDRESS "coalesce(l.addr, sym_from_offset(l.build_id, l.file_offset))"

/* Open a database, distrusting what it holds; with a NULL path, one in memory. Only with `create`
 * can it be written, or need it not exist. FAULT_FORMAT means that it is no SQLite database. */
bool trace_db_open(const char *path, bool create, sqlite3 **ret, struct error *error);

/* Whether it has the trace tables. Fails if they are not real tables, or of a newer format. */
bool trace_db_check(sqlite3 *db, bool *ret_present, struct error *error);

/* Start a transaction, and create the tables if they are not there. */
bool trace_db_begin(sqlite3 *db, struct error *error);

/* Commit if `ok`, else roll back. True if it committed. */
bool trace_db_end(sqlite3 *db, bool ok, struct error *error);

/* NULL on failure. */
sqlite3_stmt *trace_db_prepare(sqlite3 *db, const char *sql, struct error *error);

/* Set `error` from the connection's last failure, and yield false. */
bool trace_db_failed(sqlite3 *db, struct error *error);
