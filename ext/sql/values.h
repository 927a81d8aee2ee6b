/* The results and errors of the SQL functions. */
#pragma once

#include "ext/engine/lookup.h"
#include "ext/query/column_values.h"

void result_value(sqlite3_context *context, const struct value *value);

/* Empty text, NULL and 0 stand for what is unknown, and give NULL. This one is NUL-terminated, and
 * is copied. */
void result_known_text(sqlite3_context *context, struct bytes text);
void result_known_number(sqlite3_context *context, uint32_t number);

/* SQLite borrows it, and may keep it for longer than the cache does. */
void result_cached_text(sqlite3_context *context, struct text *text);
void result_demangled(sqlite3_context *context, struct engine *engine, struct text *name);

void result_failure(sqlite3_context *context, const struct error *error);
int fault_to_sqlite(enum fault fault);
