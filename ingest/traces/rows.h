/* Inserting the rows of the trace tables. */
#pragma once

#include "ingest/traces/writer.h"

/* Set `db`, `options`, `name` and `recording` in a zeroed trace first. */
bool rows_start(struct trace *trace, struct error *error);

/* A row on its way: each row_add_*() gives its next column. */
struct row {
    struct trace *trace;
    sqlite3_stmt *insert;
    int parameter;
};

void row_add_if(struct row *row, bool known, int64_t value);
void row_add_number(struct row *row, int64_t value);
void row_add_id(struct row *row, enum trace_table table, uint32_t number);
void row_add_text(struct row *row, const char *text);
void row_add_build(struct row *row, uint32_t number);

/* With number 0, SQLite chooses the id. */
void row_add_key(struct row *row, enum trace_table table, uint32_t number);
struct row row_begin(struct trace *trace, enum trace_table table, uint32_t number);
bool row_end(struct row *row, struct error *error);

/* Starting a statement costs more than a row does, so the large tables take several at once. */
bool rows_insert(struct trace *trace, enum trace_table table, size_t count,
                 void (*add_row)(struct row *row, size_t index), struct error *error);
