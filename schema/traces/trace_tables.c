#include "schema/traces/trace_tables.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "schema/archive/archive.h"

enum { TABLES_OF_FORMAT_1 = 10, PATIENCE_MS = 60 * 1000 };

#define SINCE_FORMAT_2                                                                             \
    "CREATE INDEX IF NOT EXISTS mappings_by_module ON mappings(module_id);\n"                      \
    "CREATE TABLE sample_labels(id INTEGER PRIMARY KEY, recording_id INTEGER, sample_id INTEGER,"  \
    " key TEXT, value, unit TEXT);\n"                                                              \
    "CREATE INDEX labels_by_sample ON sample_labels(sample_id);\n"

static const char tables[] =
    "CREATE TABLE trace_meta(key TEXT PRIMARY KEY, value) WITHOUT ROWID;\n"
    "CREATE TABLE recordings(id INTEGER PRIMARY KEY, path TEXT, format TEXT, size INTEGER,"
    " modified INTEGER, complete INTEGER, lost INTEGER, digest TEXT);\n"
    "CREATE TABLE events(id INTEGER PRIMARY KEY, recording_id INTEGER, name TEXT, unit TEXT);\n"
    "CREATE TABLE threads(id INTEGER PRIMARY KEY, recording_id INTEGER, pid INTEGER, tid INTEGER,"
    " name TEXT);\n"
    "CREATE TABLE modules(id INTEGER PRIMARY KEY, recording_id INTEGER, path TEXT, build_id TEXT,"
    " matched_by TEXT);\n"
    "CREATE TABLE mappings(id INTEGER PRIMARY KEY, recording_id INTEGER, module_id INTEGER,"
    " pid INTEGER, start_addr INTEGER, end_addr INTEGER, file_offset INTEGER);\n"
    "CREATE TABLE locations(id INTEGER PRIMARY KEY, recording_id INTEGER, module_id INTEGER,"
    " build_id TEXT, addr INTEGER, file_offset INTEGER, raw_addr INTEGER, name TEXT);\n"
    "CREATE TABLE stacks(id INTEGER PRIMARY KEY, recording_id INTEGER, caller_id INTEGER,"
    " location_id INTEGER);\n"
    "CREATE TABLE samples(id INTEGER PRIMARY KEY, event_id INTEGER, thread_id INTEGER,"
    " timestamp INTEGER, cpu INTEGER, hits INTEGER, weight INTEGER, stack_id INTEGER,"
    " build_id TEXT, addr INTEGER);\n"
    "CREATE TABLE ranges(id INTEGER PRIMARY KEY, event_id INTEGER, module_id INTEGER,"
    " build_id TEXT, start_addr INTEGER, end_addr INTEGER, hits INTEGER, weight "
    "INTEGER);\n" SINCE_FORMAT_2 "INSERT INTO trace_meta VALUES ('format', 2);\n";

/* The views are made anew after it. */
static const char from_format_1[] =
    "ALTER TABLE recordings ADD digest TEXT;\n" SINCE_FORMAT_2
    "DROP VIEW IF EXISTS location_frames; DROP VIEW IF EXISTS stack_locations;\n"
    "DROP VIEW IF EXISTS stack_frames; DROP VIEW IF EXISTS range_parts;\n"
    "DROP VIEW IF EXISTS address_costs; DROP VIEW IF EXISTS function_costs;\n"
    "UPDATE trace_meta SET value = 2 WHERE key = 'format';\n";

#define AS_TIME(sum) "iif(e.unit = '" UNIT_TIME "', " sum ", NULL)"

/* The share of r.weight that falls before an address in range r. It cannot overflow. */
#define SHARE_BEFORE(address)                                                                      \
    "(r.weight / (r.end_addr - r.start_addr) * (" address " - r.start_addr)"                       \
    " + r.weight % (r.end_addr - r.start_addr) * (" address " - r.start_addr)"                     \
    " / (r.end_addr - r.start_addr))"

/* The share of r.weight that falls to l, a row of sym_lines() within range r. */
#define PART_WEIGHT SHARE_BEFORE("l.end_addr") " - " SHARE_BEFORE("l.start_addr")

#define PART_SIZE "l.end_addr - l.start_addr"
#define SUM_OF_LINES(share)                                                                        \
    "(SELECT ifnull(sum(" share "), 0) FROM sym_lines(r.build_id, r.start_addr, r.end_addr) AS l)"
#define PART(whole, share) "iif(rest.key, " whole " - " SUM_OF_LINES(share) ", " share ")"

// clang-format off
static const char stack_views[] =
    "CREATE VIEW location_frames AS\n"
    "  SELECT l.id AS location_id, m.path AS module, l.build_id, " TRACE_ADDRESS " AS addr,\n"
    "    ifnull(f.depth, 0) AS inline_depth,\n"
    "    coalesce(f.function, l.name, '[unknown]') AS function, f.linkage_name, f.file, f.line,\n"
    "    f.col, ifnull(f.inlined, 0) AS inlined, f.decl_line\n"
    "  FROM locations AS l LEFT JOIN modules AS m ON m.id = l.module_id\n"
    "  LEFT JOIN symbolize(l.build_id, " TRACE_ADDRESS ") AS f;\n"

    /* Each stack is walked by a subquery of its own. With one walk for all, SQLite could not look
     * up a stack_id, and would scan the whole view for each. */
    "CREATE VIEW stack_locations AS\n"
    "  SELECT k.id AS stack_id, step.key AS depth, l.id AS location_id, l.build_id,\n"
    "    " TRACE_ADDRESS " AS addr\n"
    "  FROM stacks AS k, json_each((\n"
    "    WITH RECURSIVE walk(id, caller_id, location_id) AS (\n"
    "      SELECT k.id, k.caller_id, k.location_id\n"
    "      UNION ALL SELECT s.id, s.caller_id, s.location_id\n"
    "      FROM walk AS w JOIN stacks AS s ON s.id = w.caller_id WHERE w.caller_id < w.id)\n"
    "    SELECT json_group_array(location_id) FROM walk)) AS step\n"
    "  CROSS JOIN locations AS l ON l.id = step.value\n"
    "  WHERE +k.id IN (SELECT stack_id FROM samples);\n"

    "CREATE VIEW stack_frames AS\n"
    "  SELECT s.stack_id, s.depth, ifnull(f.depth, 0) AS inline_depth, s.location_id,\n"
    "    m.path AS module, s.build_id, s.addr,\n"
    "    coalesce(f.function, l.name, '[unknown]') AS function, f.linkage_name, f.file, f.line,\n"
    "    f.col, ifnull(f.inlined, 0) AS inlined, f.decl_line\n"
    "  FROM stack_locations AS s CROSS JOIN locations AS l ON l.id = s.location_id\n"
    "  LEFT JOIN modules AS m ON m.id = l.module_id\n"
    "  LEFT JOIN symbolize(s.build_id, s.addr) AS f;\n"

    /* Each range comes twice: for its lines, and for the rest. A UNION would keep SQLite from
     * looking up a range_id. */
    "CREATE VIEW range_parts AS\n"
    "  SELECT r.id AS range_id, r.event_id, r.module_id, r.build_id, l.start_addr AS addr,\n"
    "    " PART("r.end_addr - r.start_addr", PART_SIZE) " AS size,\n"
    "    " PART("r.hits", "iif(l.start_addr = r.start_addr, r.hits, 0)") " AS hits,\n"
    "    " PART("r.weight", PART_WEIGHT) " AS weight\n"
    "  FROM ranges AS r CROSS JOIN json_each('[0, 1]') AS rest\n"
    "  LEFT JOIN sym_lines(iif(rest.key, NULL, r.build_id), r.start_addr, r.end_addr) AS l\n"
    "  WHERE iif(rest.key, " SUM_OF_LINES(PART_SIZE) " < r.end_addr - r.start_addr,\n"
    "    l.start_addr IS NOT NULL);\n";

static const char cost_views[] =
    "CREATE VIEW address_costs AS\n"
    "  SELECT e.name AS event, min(m.path) AS module, c.build_id, c.addr, c.file_offset,\n"
    "    c.raw_addr, sum(c.hits) AS hits, sum(c.weight) AS weight,\n"
    "    " AS_TIME("sum(c.weight)") " AS time\n"
    "  FROM (SELECT s.event_id, l.module_id, l.build_id, " TRACE_ADDRESS " AS addr,\n"
    "          l.file_offset, l.raw_addr, s.hits, s.weight\n"
    "        FROM (SELECT event_id, stack_id, sum(hits) AS hits, sum(weight) AS weight\n"
    "              FROM samples GROUP BY 1, 2) AS s\n"
    "        JOIN stacks AS k ON k.id = s.stack_id JOIN locations AS l ON l.id = k.location_id\n"
    "        UNION ALL SELECT event_id, module_id, build_id, addr, NULL, NULL, hits, weight\n"
    "        FROM range_parts) AS c\n"
    "  JOIN events AS e ON e.id = c.event_id LEFT JOIN modules AS m ON m.id = c.module_id\n"
    "  GROUP BY e.name, e.unit, ifnull(c.build_id, m.path), c.addr,\n"
    "    iif(c.addr IS NULL, c.file_offset, NULL), c.raw_addr;\n"

    /* A hash stands for each function while the many frames are sorted. One of those frames then
     * gives its name. */
    "CREATE VIEW function_costs AS\n"
    "  WITH costs AS (SELECT event_id, stack_id, sum(hits) AS hits, sum(weight) AS weight\n"
    "                 FROM samples GROUP BY 1, 2),\n"
    "  frames AS MATERIALIZED (\n"
    "    SELECT location_id, inline_depth,\n"
    "      sym_hash(ifnull(build_id, module), function, decl_line) AS hash FROM location_frames),\n"
    "  hashes AS (SELECT hash, location_id, inline_depth FROM frames\n"
    "             JOIN locations AS l ON l.id = location_id GROUP BY hash, l.module_id),\n"
    "  names AS (\n"
    "    SELECT hash, min(m.path) AS module, l.build_id,\n"
    "      coalesce(f.function, l.name, '[unknown]') AS function, f.decl_line\n"
    "    FROM hashes AS h CROSS JOIN locations AS l ON l.id = h.location_id\n"
    "    LEFT JOIN modules AS m ON m.id = l.module_id\n"
    "    LEFT JOIN symbolize(l.build_id, " TRACE_ADDRESS ") AS f\n"
    "    WHERE ifnull(f.depth, 0) = h.inline_depth GROUP BY hash),\n"
    "  on_stack AS (\n"
    "    SELECT stack_id, hash, max(depth = 0 AND inline_depth = 0) AS is_leaf\n"
    "    FROM stack_locations CROSS JOIN frames USING (location_id) GROUP BY 1, 2),\n"
    "  sampled AS (\n"
    "    SELECT event_id, hash, is_leaf, sum(hits) AS hits, sum(weight) AS weight\n"
    "    FROM on_stack JOIN costs USING (stack_id) GROUP BY 1, 2, 3),\n"
    "  parts AS (\n"
    "    SELECT range_id, event_id, ifnull(module_id, -range_id) AS module_id, addr,\n"
    "      sum(hits) AS hits, sum(weight) AS weight FROM range_parts GROUP BY 2, 3, 4),\n"
    "  executed AS (\n"
    "    SELECT p.range_id, p.addr, f.value AS hash, ifnull(f.key, 0) = 0 AS is_leaf,\n"
    "      sum(p.hits) AS hits, sum(p.weight) AS weight\n"
    "    FROM parts AS p CROSS JOIN ranges AS r ON r.id = p.range_id LEFT JOIN json_each((\n"
    "      SELECT json_group_array(DISTINCT sym_hash(function, decl_line))\n"
    "      FROM symbolize(r.build_id, p.addr))) AS f\n"
    "    GROUP BY p.event_id, p.module_id, hash, is_leaf),\n"
    "  seen AS (\n"
    "    SELECT event_id, module, build_id, function, decl_line, is_leaf, hits, weight\n"
    "    FROM sampled JOIN names USING (hash)\n"
    "    UNION ALL\n"
    "    SELECT r.event_id, m.path, r.build_id, ifnull(f.function, '[unknown]'), f.decl_line,\n"
    "      x.is_leaf, x.hits, x.weight\n"
    "    FROM executed AS x CROSS JOIN ranges AS r ON r.id = x.range_id\n"
    "    LEFT JOIN modules AS m ON m.id = r.module_id\n"
    "    LEFT JOIN symbolize(r.build_id, x.addr) AS f ON f.depth = (\n"
    "      SELECT depth FROM symbolize(r.build_id, x.addr)\n"
    "      WHERE sym_hash(function, decl_line) = x.hash))\n"
    "  SELECT e.name AS event, min(module) AS module, build_id, function, decl_line,\n"
    "    sum(hits * is_leaf) AS self_hits, sum(hits) AS total_hits,\n"
    "    sum(weight * is_leaf) AS self_weight, sum(weight) AS total_weight,\n"
    "    " AS_TIME("sum(weight * is_leaf)") " AS self_time,\n"
    "    " AS_TIME("sum(weight)") " AS total_time\n"
    "  FROM seen JOIN events AS e ON e.id = event_id\n"
    "  GROUP BY e.name, e.unit, ifnull(build_id, module), function, decl_line;\n";
// clang-format on

static const char *name_of(sqlite3 *db)
{
    const char *path = sqlite3_db_filename(db, "main");
    return path && *path ? path : "the trace in memory";
}

bool trace_db_failed(sqlite3 *db, struct error *error)
{
    int code = sqlite3_errcode(db) & 0xff;
    if (code == SQLITE_NOMEM)
        return fail_nomem(error);
    if (code == SQLITE_NOTADB)
        return fail(error, FAULT_FORMAT, "%s: not a trace database: not a SQLite database",
                    name_of(db));
    if (code == SQLITE_CORRUPT)
        return fail(error, FAULT_CORRUPT, "%s: the database is damaged or cut short: %s",
                    name_of(db), sqlite3_errmsg(db));
    if (code == SQLITE_IOERR && sqlite3_system_errno(db))
        return fail(error, FAULT_IO, "%s: %s: %s", name_of(db), sqlite3_errmsg(db),
                    strerror(sqlite3_system_errno(db)));
    return fail(error, code == SQLITE_ERROR ? FAULT_CORRUPT : FAULT_IO, "%s: %s", name_of(db),
                sqlite3_errmsg(db));
}

static bool run(sqlite3 *db, const char *sql, struct error *error)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK || trace_db_failed(db, error);
}

sqlite3_stmt *trace_db_prepare(sqlite3 *db, const char *sql, struct error *error)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        trace_db_failed(db, error);
    return statement;
}

static bool check_file(const char *path, bool create, struct error *error)
{
    struct stat status;
    if (stat(path, &status))
        return (create && errno == ENOENT && *path) ||
               fail(error, FAULT_IO, "%s: %s", path, strerror(errno));
    /* SQLite would take a single byte for an empty database, and overwrite it. */
    return (S_ISREG(status.st_mode) && status.st_size != 1) ||
           fail(error, FAULT_FORMAT, "%s: not a trace database: not a SQLite database", path);
}

bool trace_db_open(const char *path, bool create, sqlite3 **ret, struct error *error)
{
    if (path && !check_file(path, create, error))
        return false;
    sqlite3 *db;
    int code = connection_open(path, create, &db);
    if (!db)
        return fail_nomem(error);
    bool ok = code == SQLITE_OK || fail(error, FAULT_IO, "%s: cannot open it: %s", path ?: "",
                                        strerror(sqlite3_system_errno(db)));
    if (ok) {
        sqlite3_busy_timeout(db, PATIENCE_MS);
        ok = create || run(db, "PRAGMA query_only=1", error);
    }
    if (ok)
        *ret = db;
    else
        sqlite3_close(db);
    return ok;
}

/* The first column of the first row, or 0. */
static bool query_number(sqlite3 *db, const char *sql, int *ret, struct error *error)
{
    sqlite3_stmt *statement = trace_db_prepare(db, sql, error);
    if (!statement)
        return false;
    int code = sqlite3_step(statement);
    *ret = code == SQLITE_ROW ? sqlite3_column_int(statement, 0) : 0;
    bool ok = code == SQLITE_ROW || code == SQLITE_DONE || trace_db_failed(db, error);
    sqlite3_finalize(statement);
    return ok;
}

/* No view, virtual table or generated column: those could run anything. */
#define IS_TABLE                                                                                   \
    "iif(type = 'table' AND rootpage > 0,"                                                         \
    " NOT EXISTS (SELECT 1 FROM pragma_table_xinfo(m.name) WHERE hidden), 0)"

/* The version is 0 if the tables are not there. */
static bool check_tables(sqlite3 *db, int *ret_version, struct error *error)
{
    enum { ABSENT, NO_TABLE, TABLE };
    int meta, version = 0, real, labels;
    *ret_version = 0;
    if (!query_number(db,
                      "SELECT 1 + " IS_TABLE " FROM sqlite_master AS m WHERE name = 'trace_meta'",
                      &meta, error))
        return false;
    if (meta == ABSENT)
        return true;
    if ((meta == TABLE &&
         !query_number(db, "SELECT value FROM trace_meta WHERE key = 'format'", &version, error)) ||
        !query_number(db,
                      "SELECT sum(" IS_TABLE ") FROM sqlite_master AS m WHERE"
                      " name IN ('trace_meta', 'recordings', 'events', 'threads', 'modules',"
                      " 'mappings', 'locations', 'stacks', 'samples', 'ranges')",
                      &real, error) ||
        !query_number(db,
                      "SELECT " IS_TABLE " FROM sqlite_master AS m WHERE name = 'sample_labels'",
                      &labels, error))
        return false;
    if (version > TRACE_FORMAT_VERSION)
        return fail(error, FAULT_VERSION,
                    "%s: the trace database has format %d, and this symlite reads up to %d: "
                    "upgrade symlite",
                    name_of(db), version, TRACE_FORMAT_VERSION);
    if (version < 1 || real != TABLES_OF_FORMAT_1 || (version > 1 && !labels))
        return fail(error, FAULT_CORRUPT, "%s: the trace database is damaged: %s", name_of(db),
                    version < 1 ? "it has no format version"
                                : "a table is missing, or is no plain table");
    *ret_version = version;
    return true;
}

bool trace_db_check(sqlite3 *db, bool *ret_present, struct error *error)
{
    int version;
    bool ok = check_tables(db, &version, error);
    *ret_present = version;
    return ok;
}

static bool create_tables(sqlite3 *db, struct error *error)
{
    int is_export;
    if (!query_number(db, "SELECT 1 FROM sqlite_master WHERE name = 'stack_profile_frame'",
                      &is_export, error))
        return false;
    if (is_export)
        return fail(error, FAULT_FORMAT, "%s: not a trace database: it is a Perfetto export",
                    name_of(db));
    return run(db, tables, error);
}

static bool prepare_tables(sqlite3 *db, struct error *error)
{
    int version;
    if (!check_tables(db, &version, error))
        return false;
    if (version == TRACE_FORMAT_VERSION)
        return true;
    if (!(version ? run(db, from_format_1, error) : create_tables(db, error)))
        return false;
    return run(db, stack_views, error) && run(db, cost_views, error);
}

bool trace_db_begin(sqlite3 *db, struct error *error)
{
    if (!run(db, "BEGIN IMMEDIATE", error))
        return false;
    return prepare_tables(db, error) || trace_db_end(db, false, error);
}

bool trace_db_end(sqlite3 *db, bool ok, struct error *error)
{
    ok = ok && run(db, "COMMIT", error);
    if (!sqlite3_get_autocommit(db))
        sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    /* After a failed write, SQLite leaves it to the next read to play its journal back. */
    if (!ok)
        sqlite3_exec(db, "PRAGMA schema_version", NULL, NULL, NULL);
    return ok;
}
