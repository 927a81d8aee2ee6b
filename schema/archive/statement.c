#include "schema/archive/statement.h"

#include <stdarg.h>

#include "schema/archive/archive_error.h"

bool archive_exec(struct archive *archive, const char *sql, struct error *error)
{
    int code = sqlite3_exec(archive->db, sql, NULL, NULL, NULL);
    if (code != SQLITE_OK)
        archive_error(archive, code, error);
    return code == SQLITE_OK;
}

/* A borrowed connection may have no busy handler, and it is not ours to set one. */
static bool should_retry(struct archive *archive, int code, int tries)
{
    return !archive->path && (code & 0xff) == SQLITE_BUSY && archive_wait(archive, tries);
}

static char *qualify(const char *sql, const char *schema)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (const char *mark; (mark = strchr(sql, '@')); sql = mark + 1)
        sqlite3_str_appendf(text, "%.*s\"%w\".", (int)(mark - sql), sql, schema);
    sqlite3_str_appendall(text, sql);
    return sqlite3_str_finish(text);
}

sqlite3_stmt *archive_prepare(struct archive *archive, const char *sql, struct error *error)
{
    for (size_t i = 0; i < archive->prepared.count; i++) {
        if (archive->prepared.items[i].sql == sql) {
            sqlite3_reset(archive->prepared.items[i].statement);
            return archive->prepared.items[i].statement;
        }
    }
    char *text = qualify(sql, archive->schema);
    if (!text || !vec_reserve(&archive->prepared, archive->prepared.count + 1)) {
        sqlite3_free(text);
        error_set(error, FAULT_NOMEM, "out of memory");
        return NULL;
    }
    sqlite3_stmt *statement = NULL;
    int code, tries = 0;
    do
        code = sqlite3_prepare_v3(archive->db, text, -1, SQLITE_PREPARE_NO_VTAB, &statement, NULL);
    while (should_retry(archive, code, tries++));
    sqlite3_free(text);
    if (code != SQLITE_OK) {
        archive_error(archive, code, error);
        return NULL;
    }
    archive->prepared.items[archive->prepared.count++] = (struct prepared){sql, statement};
    return statement;
}

enum step archive_step(struct archive *archive, sqlite3_stmt *statement, struct error *error)
{
    int code, tries = 0;
    do
        code = sqlite3_step(statement);
    while (should_retry(archive, code, tries++));
    if (code == SQLITE_ROW)
        return STEP_ROW;
    if (code == SQLITE_DONE)
        return STEP_DONE;
    archive_error(archive, code, error);
    return STEP_FAILED;
}

static void bind_all(sqlite3_stmt *statement, const char *types, va_list values)
{
    for (int i = 0; statement && types[i]; i++) {
        if (types[i] == 'b')
            bind_bytes(statement, i + 1, va_arg(values, struct bytes));
        else if (types[i] == 'i')
            sqlite3_bind_int64(statement, i + 1, va_arg(values, int64_t));
        else
            sqlite3_bind_text(statement, i + 1, va_arg(values, const char *), -1, SQLITE_STATIC);
    }
}

sqlite3_stmt *archive_query(struct archive *archive, struct error *error, const char *sql,
                            const char *types, ...)
{
    sqlite3_stmt *statement = archive_prepare(archive, sql, error);
    va_list values;
    va_start(values, types);
    bind_all(statement, types, values);
    va_end(values);
    return statement;
}

bool archive_run(struct archive *archive, struct error *error, const char *sql, const char *types,
                 ...)
{
    sqlite3_stmt *statement = archive_prepare(archive, sql, error);
    va_list values;
    va_start(values, types);
    bind_all(statement, types, values);
    va_end(values);
    return statement && archive_step(archive, statement, error) != STEP_FAILED;
}

bool archive_number(struct archive *archive, const char *sql, int64_t *ret, struct error *error)
{
    sqlite3_stmt *query = archive_prepare(archive, sql, error);
    if (!query || archive_step(archive, query, error) == STEP_FAILED)
        return false;
    *ret = sqlite3_column_int64(query, 0);
    sqlite3_reset(query);
    return true;
}

void archive_reset(struct archive *archive)
{
    for (size_t i = 0; i < archive->prepared.count; i++)
        sqlite3_reset(archive->prepared.items[i].statement);
}

void bind_bytes(sqlite3_stmt *statement, int parameter, struct bytes bytes)
{
    sqlite3_bind_blob64(statement, parameter, bytes.size ? (const void *)bytes.data : "",
                        bytes.size, SQLITE_STATIC);
}

bool column_bytes(sqlite3_stmt *statement, int column, struct bytes *ret)
{
    const void *data = sqlite3_column_blob(statement, column);
    *ret = (struct bytes){data ? data : "",
                          data ? (size_t)sqlite3_column_bytes(statement, column) : 0};
    return data || sqlite3_errcode(sqlite3_db_handle(statement)) != SQLITE_NOMEM;
}
