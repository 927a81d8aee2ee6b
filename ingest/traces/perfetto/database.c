#include "ingest/traces/perfetto/database.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#include "ingest/traces/sqlite_header.h"
#include "schema/base/vec.h"

enum { MAX_VALUE_SIZE = 1 << 20, ROW_COST = 16 };

static double processor_time(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int is_overspent(void *context)
{
    struct perfetto_db *export = context;
    export->overspent |= processor_time() > export->deadline;
    return export->overspent;
}

/* A call such as printf() or replace() can run for long without the progress handler. */
static int authorize(void *export, int action, const char *table, const char *function,
                     const char *database, const char *view)
{
    static const char *const plain[] = {"coalesce", "ifnull", "iif", "nullif", "min",
                                        "max",      "lower",  "hex", "count",  "sum"};
    (void)table, (void)database, (void)view;
    if (action == SQLITE_FUNCTION)
        for (size_t i = 0; i < COUNT_OF(plain); i++)
            if (!sqlite3_stricmp(function, plain[i]))
                return SQLITE_OK;
    return action == SQLITE_READ || (action == SQLITE_SELECT && !is_overspent(export))
               ? SQLITE_OK
               : SQLITE_DENY;
}

bool perfetto_db_lost_all(struct error *error)
{
    return fail(error, FAULT_CORRUPT,
                "the database is cut short, and what is left has no samples that can be read; copy "
                "or export it again");
}

/* SQLite reads a file that lacks pages only if its schema is writable, and then passes over lost
 * parts of the schema too. Part of a page is no use: its rows are at its end. */
static bool allow_cut(struct perfetto_db *export, uint64_t *size, struct error *error)
{
    uint64_t page_size = page_size_of((struct bytes){export->image, *size});
    if (!page_size || *size < MAX(page_size, SQLITE_HEADER_SIZE))
        return perfetto_db_lost_all(error);
    *size -= *size % page_size;
    return !sqlite3_db_config(export->db, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, NULL) ||
           fail_nomem(error);
}

/* The views are written after the tables that they show, and so are the first to be lost. */
static void replace_lost_views(struct perfetto_db *export)
{
    static const char *const names[] = {"stack_profile_mapping", "stack_profile_frame",
                                        "stack_profile_callsite", "perf_sample"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char sql[128];
        snprintf(sql, sizeof(sql), "SELECT 1 FROM %s", names[i]);
        if (perfetto_db_can_run(export, sql))
            continue;
        snprintf(sql, sizeof(sql), "CREATE TEMP VIEW %s AS SELECT * FROM __intrinsic_%s", names[i],
                 names[i]);
        sqlite3_set_authorizer(export->db, NULL, NULL);
        sqlite3_exec(export->db, sql, NULL, NULL, NULL);
        sqlite3_set_authorizer(export->db, authorize, export);
    }
}

/* From an image, so that SQLite neither reads nor makes files beside it. */
static bool load_image(struct stream *stream, struct stream_file file, struct perfetto_db *export,
                       struct error *error)
{
    uint8_t *image;
    if (!stream_as_image(stream, &image, error))
        return false;
    export->image = image;
    export->size = file.size;
    export->is_cut = is_cut_sqlite((struct bytes){image, file.size}, file.size);
    if (sqlite3_open_v2(":memory:", &export->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL))
        return fail_nomem(error);
    if (export->is_cut && !allow_cut(export, &file.size, error))
        return false;
    /* These two bytes may ask for a write-ahead log, which an image cannot have. */
    export->image[18] = export->image[19] = 1;
    int64_t size = (int64_t)file.size;
    return !sqlite3_deserialize(export->db, "main", image, size, size,
                                SQLITE_DESERIALIZE_READONLY) ||
           fail_nomem(error);
}

static bool has_write_ahead_log(const char *path)
{
    char *log = sqlite3_mprintf("%s-wal", path);
    struct stat status;
    bool has_one = log && !stat(log, &status) && status.st_size;
    sqlite3_free(log);
    return has_one;
}

bool perfetto_db_open(struct stream *stream, struct perfetto_db *ret, struct error *error)
{
    struct stream_file file;
    if (!stream_as_file(stream, &file, error))
        return false;
    if (has_write_ahead_log(file.path))
        return fail(error, FAULT_INVALID,
                    "some of its rows may be in the -wal file beside it; run 'PRAGMA "
                    "wal_checkpoint(TRUNCATE)' on it first");
    ret->deadline = processor_time() + 2 + (double)file.size / 1e6;
    ret->bytes_left = ROW_COST * file.size;

    if (!load_image(stream, file, ret, error))
        return false;
    /* It would undo allow_cut(). The image is read-only in any case. */
    sqlite3_db_config(ret->db, SQLITE_DBCONFIG_DEFENSIVE, !ret->is_cut, NULL);
    sqlite3_db_config(ret->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_drop_modules(ret->db, NULL);
    sqlite3_limit(ret->db, SQLITE_LIMIT_LENGTH, MAX_VALUE_SIZE);
    sqlite3_progress_handler(ret->db, 1000, is_overspent, ret);
    sqlite3_exec(ret->db, "PRAGMA cell_size_check = ON", NULL, NULL, NULL);
    sqlite3_set_authorizer(ret->db, authorize, ret);
    if (ret->is_cut)
        replace_lost_views(ret);
    return true;
}

void perfetto_db_close(struct perfetto_db *export)
{
    sqlite3_close(export->db);
    if (export->image)
        munmap(export->image, export->size);
}

bool perfetto_db_can_run(struct perfetto_db *export, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    int status = sqlite3_prepare_v2(export->db, sql, -1, &statement, NULL);
    sqlite3_finalize(statement);
    return status == SQLITE_OK;
}

static bool pay_for_row(struct perfetto_db *export, sqlite3_stmt *row)
{
    uint64_t cost = ROW_COST;
    for (int i = 0; i < sqlite3_column_count(row); i++)
        if (sqlite3_column_type(row, i) == SQLITE_TEXT ||
            sqlite3_column_type(row, i) == SQLITE_BLOB)
            cost += (uint64_t)sqlite3_column_bytes(row, i);
    export->overspent |= cost > export->bytes_left;
    export->bytes_left -= MIN(cost, export->bytes_left);
    return !export->overspent;
}

bool perfetto_db_each(struct perfetto_db *export, const char *sql, row_visitor *visit,
                      void *context, struct error *error)
{
    sqlite3_stmt *row = NULL;
    int status = sqlite3_prepare_v2(export->db, sql, -1, &row, NULL);
    bool ok = true;
    if (status == SQLITE_OK)
        while (ok && (status = sqlite3_step(row)) == SQLITE_ROW && pay_for_row(export, row))
            ok = visit(context, row, error);
    if (ok && export->overspent)
        ok = fail(error, FAULT_CORRUPT, "its views do far more work than its size explains");
    else if (ok && status != SQLITE_DONE && (!export->is_cut || status == SQLITE_NOMEM))
        ok = fail(error, status == SQLITE_NOMEM ? FAULT_NOMEM : FAULT_CORRUPT,
                  "cannot read it as Perfetto's export: %s", sqlite3_errmsg(export->db));
    sqlite3_finalize(row);
    return ok;
}
