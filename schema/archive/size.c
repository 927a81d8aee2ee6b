#include "schema/archive/size.h"

/* From SQLite's file format. With auto_vacuum, each run of pages after the first page is led by one
 * that has an entry for each of them. The page at 1 GiB is never used. */
enum { MAP_ENTRY_SIZE = 5, LOCK_PAGE_OFFSET = 1 << 30, AUTO_VACUUM_NONE = 0 };

struct pages {
    int64_t size, count, free, auto_vacuum;
};

static bool read_pages(struct archive *archive, struct pages *ret, struct error *error)
{
    return archive_number(archive, "PRAGMA @page_size", &ret->size, error) &&
           archive_number(archive, "PRAGMA @page_count", &ret->count, error) &&
           archive_number(archive, "PRAGMA @freelist_count", &ret->free, error) &&
           archive_number(archive, "PRAGMA @auto_vacuum", &ret->auto_vacuum, error);
}

static int64_t divide_up(int64_t number, int64_t divisor)
{
    return (number + divisor - 1) / divisor;
}

bool archive_size_after_commit(struct archive *archive, int64_t *ret, struct error *error)
{
    struct pages pages;
    if (!read_pages(archive, &pages, error))
        return false;
    int64_t lock_page = LOCK_PAGE_OFFSET / pages.size + 1;
    int64_t left = pages.count - pages.free - (pages.count > lock_page);
    if (pages.auto_vacuum != AUTO_VACUUM_NONE) {
        /* The map pages of the part that is cut off go too, though they are not free. */
        int64_t entries = pages.size / MAP_ENTRY_SIZE;
        left -= divide_up(pages.count - 1, entries + 1);
        left += divide_up(left - 1, entries);
    }
    *ret = (left + (left >= lock_page)) * pages.size;
    return true;
}

static bool copy_failed(const struct archive *archive, struct error *error)
{
    return fail(error, FAULT_IO, "%s: cannot make a copy in memory", archive_name(archive));
}

/* Only the first statement of `sql`, which is freed. NULL on any failure. */
static sqlite3_stmt *prepare_owned(sqlite3 *db, char *sql)
{
    sqlite3_stmt *statement = NULL;
    if (sql)
        sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    sqlite3_free(sql);
    return statement;
}

static bool run_owned(sqlite3 *db, char *sql)
{
    sqlite3_stmt *statement = prepare_owned(db, sql);
    bool ok = statement && sqlite3_step(statement) == SQLITE_DONE;
    sqlite3_finalize(statement);
    return ok;
}

static sqlite3_stmt *prepare_insert(sqlite3 *db, const char *table, int columns)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql, "INSERT INTO \"%w\" VALUES(?", table);
    for (int i = 1; i < columns; i++)
        sqlite3_str_appendall(sql, ", ?");
    sqlite3_str_appendall(sql, ")");
    return prepare_owned(db, sqlite3_str_finish(sql));
}

static bool pour(sqlite3_stmt *rows, sqlite3_stmt *insert)
{
    int code;
    while ((code = sqlite3_step(rows)) == SQLITE_ROW) {
        for (int i = 0; i < sqlite3_column_count(rows); i++)
            if (sqlite3_bind_value(insert, i + 1, sqlite3_column_value(rows, i)) != SQLITE_OK)
                return false;
        if (sqlite3_step(insert) != SQLITE_DONE)
            return false;
        sqlite3_reset(insert);
    }
    return code == SQLITE_DONE;
}

static bool copy_rows(struct archive *archive, const char *table, sqlite3 *copy)
{
    sqlite3_stmt *rows = prepare_owned(
        archive->db, sqlite3_mprintf("SELECT * FROM \"%w\".\"%w\"", archive->schema, table));
    if (!rows)
        return false;
    sqlite3_stmt *insert = prepare_insert(copy, table, sqlite3_column_count(rows));
    bool ok = insert && pour(rows, insert);
    sqlite3_finalize(insert);
    sqlite3_finalize(rows);
    return ok;
}

/* SQLite's own tables, such as ANALYZE's, cannot be made, and are taken to fill a page each. */
static bool copy_tables(struct archive *archive, sqlite3 *copy, int64_t *ret_own_tables,
                        struct error *error)
{
    sqlite3_stmt *objects =
        archive_prepare(archive,
                        "SELECT name, sql, type = 'table', name LIKE 'sqlite\\_%' ESCAPE '\\'"
                        " FROM @sqlite_master WHERE sql LIKE 'CREATE %' ORDER BY rowid",
                        error);
    if (!objects)
        return false;
    enum step step;
    while ((step = archive_step(archive, objects, error)) == STEP_ROW) {
        const char *name = (const char *)sqlite3_column_text(objects, 0);
        if (sqlite3_column_int(objects, 3)) {
            ++*ret_own_tables;
            continue;
        }
        if (!name || !run_owned(copy, sqlite3_mprintf("%s", sqlite3_column_text(objects, 1))))
            return copy_failed(archive, error);
        if (sqlite3_column_int(objects, 2) && !copy_rows(archive, name, copy))
            return copy_failed(archive, error);
    }
    return step == STEP_DONE;
}

static bool measure_copy(struct archive *archive, struct archive *copy, int64_t *ret,
                         struct error *error)
{
    struct pages pages;
    if (!read_pages(archive, &pages, error))
        return false;
    sqlite3_stmt *encoding = archive_prepare(archive, "PRAGMA encoding", error);
    if (!encoding || archive_step(archive, encoding, error) != STEP_ROW)
        return false;
    char settings[160];
    sqlite3_snprintf(sizeof(settings), settings,
                     "PRAGMA encoding=%Q; PRAGMA page_size=%lld; PRAGMA auto_vacuum=%lld;"
                     " PRAGMA temp_store=MEMORY; BEGIN",
                     sqlite3_column_text(encoding, 0), (long long)pages.size,
                     (long long)pages.auto_vacuum);
    int64_t own_tables = 0;
    if (!archive_exec(copy, settings, error) || !copy_tables(archive, copy->db, &own_tables, error))
        return false;
    if (!archive_exec(copy, "COMMIT; VACUUM", error) || !read_pages(copy, &pages, error))
        return false;
    *ret = (pages.count + own_tables) * pages.size;
    return true;
}

bool archive_size_after_vacuum(struct archive *archive, int64_t *ret, struct error *error)
{
    sqlite3 *db;
    struct archive *copy = NULL;
    if (connection_open(NULL, true, &db) == SQLITE_OK)
        copy = archive_borrow(db, "main");
    bool ok = copy ? measure_copy(archive, copy, ret, error) : fail_nomem(error);
    archive_end_read(archive);
    archive_close(copy);
    sqlite3_close(db);
    return ok;
}
