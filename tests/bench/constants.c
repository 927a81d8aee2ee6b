#include "tests/bench/constants.h"

#include <stdlib.h>

enum { FUNCTION, FILE_PATH, LINE, FIRST_ARGUMENT };

struct cursor {
    sqlite3_vtab_cursor base;
    sqlite3_int64 left;
};

static int connect_table(sqlite3 *db, void *unused, int count, const char *const *words,
                         sqlite3_vtab **ret, char **ret_message)
{
    (void)unused, (void)count, (void)words, (void)ret_message;
    if (!(*ret = calloc(1, sizeof(**ret))))
        return SQLITE_NOMEM;
    return sqlite3_declare_vtab(
        db, "CREATE TABLE x(function, file, line, arg_build_id HIDDEN, arg_rows HIDDEN)");
}

static int disconnect_table(sqlite3_vtab *table)
{
    free(table);
    return SQLITE_OK;
}

static int plan(sqlite3_vtab *table, sqlite3_index_info *info)
{
    (void)table;
    for (int i = 0; i < info->nConstraint; i++) {
        if (!info->aConstraint[i].usable)
            return SQLITE_CONSTRAINT;
        info->aConstraintUsage[i].argvIndex = info->aConstraint[i].iColumn - FIRST_ARGUMENT + 1;
        info->aConstraintUsage[i].omit = 1;
    }
    info->estimatedCost = 1;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **ret)
{
    (void)table;
    struct cursor *cursor = calloc(1, sizeof(*cursor));
    *ret = (sqlite3_vtab_cursor *)cursor;
    return cursor ? SQLITE_OK : SQLITE_NOMEM;
}

static int close_cursor(sqlite3_vtab_cursor *cursor)
{
    free(cursor);
    return SQLITE_OK;
}

static int start(sqlite3_vtab_cursor *cursor, int number, const char *text, int count,
                 sqlite3_value **values)
{
    (void)number, (void)text, (void)count;
    ((struct cursor *)cursor)->left = sqlite3_value_int64(values[1]);
    return SQLITE_OK;
}

static int next(sqlite3_vtab_cursor *cursor)
{
    ((struct cursor *)cursor)->left--;
    return SQLITE_OK;
}

static int at_end(sqlite3_vtab_cursor *cursor)
{
    return ((struct cursor *)cursor)->left <= 0;
}

static int column(sqlite3_vtab_cursor *cursor, sqlite3_context *context, int index)
{
    (void)cursor;
    if (index == LINE)
        sqlite3_result_int(context, 1);
    else
        sqlite3_result_text(context, index == FUNCTION ? "function" : "file.c", -1, SQLITE_STATIC);
    return SQLITE_OK;
}

static int row_id(sqlite3_vtab_cursor *cursor, sqlite3_int64 *ret)
{
    *ret = ((struct cursor *)cursor)->left;
    return SQLITE_OK;
}

int constants_register(sqlite3 *db)
{
    static const sqlite3_module methods = {
        .xConnect = connect_table,
        .xBestIndex = plan,
        .xDisconnect = disconnect_table,
        .xOpen = open_cursor,
        .xClose = close_cursor,
        .xFilter = start,
        .xNext = next,
        .xEof = at_end,
        .xColumn = column,
        .xRowid = row_id,
    };
    return sqlite3_create_module(db, "constants", &methods, NULL);
}
