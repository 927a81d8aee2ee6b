#include "ingest/traces/rows.h"

#include <stdio.h>

#include "schema/traces/trace_tables.h"

static const struct {
    const char *name;
    int columns;
} tables[TRACE_TABLES] = {
    {"events", 4}, {"threads", 5},       {"modules", 5},  {"mappings", 7}, {"locations", 8},
    {"stacks", 4}, {"sample_labels", 6}, {"samples", 10}, {"ranges", 8},
};

static bool db_failed(struct trace *trace, struct error *error)
{
    trace->db_failed = true;
    return trace_db_failed(trace->db, error);
}

/* NULL on failure. With OR FAIL, SQLite keeps no journal for the statement alone. */
static sqlite3_stmt *prepare_insert(struct trace *trace, enum trace_table table, int rows,
                                    struct error *error)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "INSERT OR FAIL INTO %s VALUES ", tables[table].name);
    for (int row = 0; row < rows; row++)
        sqlite3_str_appendf(text, "%s(%.*s)", row ? "," : "", 2 * tables[table].columns - 1,
                            "?,?,?,?,?,?,?,?,?,?");
    char *sql = sqlite3_str_finish(text);
    sqlite3_stmt *insert = sql ? trace_db_prepare(trace->db, sql, error) : NULL;
    if (!sql)
        error_set(error, FAULT_NOMEM, "out of memory");
    sqlite3_free(sql);
    return insert;
}

static bool start_table(struct trace *trace, enum trace_table table, struct error *error)
{
    char sql[128];
    snprintf(sql, sizeof(sql), "SELECT max(id) FROM %s", tables[table].name);
    sqlite3_stmt *last = trace_db_prepare(trace->db, sql, error);
    bool ok = last && (sqlite3_step(last) == SQLITE_ROW || trace_db_failed(trace->db, error));
    trace->bases[table] = ok ? MIN(MAX(sqlite3_column_int64(last, 0), 0), INT64_MAX / 2) : 0;
    sqlite3_finalize(last);
    return ok && (trace->inserts[table] = prepare_insert(trace, table, 1, error));
}

bool rows_start(struct trace *trace, struct error *error)
{
    for (enum trace_table table = 0; table < TRACE_TABLES; table++)
        if ((trace->db_failed = !start_table(trace, table, error)))
            return false;
    return true;
}

void row_add_if(struct row *row, bool known, int64_t value)
{
    known ? sqlite3_bind_int64(row->insert, ++row->parameter, value)
          : sqlite3_bind_null(row->insert, ++row->parameter);
}

void row_add_number(struct row *row, int64_t value)
{
    row_add_if(row, value != TRACE_NONE, value);
}

void row_add_id(struct row *row, enum trace_table table, uint32_t number)
{
    row_add_if(row, number, row->trace->bases[table] + number);
}

void row_add_text(struct row *row, const char *text)
{
    sqlite3_bind_text(row->insert, ++row->parameter, text, -1, SQLITE_STATIC);
}

void row_add_build(struct row *row, uint32_t number)
{
    const struct module *module = number ? &row->trace->modules.items[number - 1] : NULL;
    row_add_text(row, module && module->choice.id.size ? module->hex : NULL);
}

void row_add_key(struct row *row, enum trace_table table, uint32_t number)
{
    row_add_id(row, table, number);
    if (table < TABLE_SAMPLES)
        row_add_number(row, row->trace->recording);
}

struct row row_begin(struct trace *trace, enum trace_table table, uint32_t number)
{
    struct row row = {trace, trace->inserts[table], 0};
    row_add_key(&row, table, number);
    return row;
}

bool row_end(struct row *row, struct error *error)
{
    bool ok = sqlite3_step(row->insert) == SQLITE_DONE || db_failed(row->trace, error);
    sqlite3_reset(row->insert);
    return ok;
}

bool rows_insert(struct trace *trace, enum trace_table table, size_t count,
                 void (*add_row)(struct row *row, size_t index), struct error *error)
{
    sqlite3_stmt **bulk = &trace->bulk_inserts[table];
    if (count >= BULK_ROWS && !*bulk &&
        (trace->db_failed = !(*bulk = prepare_insert(trace, table, BULK_ROWS, error))))
        return false;
    for (size_t index = 0; index < count;) {
        size_t rows = count - index >= BULK_ROWS ? BULK_ROWS : 1;
        struct row row = {trace, rows > 1 ? *bulk : trace->inserts[table], 0};
        for (; rows; rows--)
            add_row(&row, index++);
        if (!row_end(&row, error))
            return false;
    }
    return true;
}
