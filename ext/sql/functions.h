/* The SQL functions. Those that register give a SQLite result code. */
#pragma once

#include "ext/sql/table.h"

extern const struct table_type symbolize_table, builds_table, symbols_table, lines_table,
    inlines_table, unwind_table, maps_table, symbolize_stack_table;

int scalars_register(struct engine *engine);
int conversions_register(sqlite3 *db);

/* Register all of them on the engine's connection. */
int functions_register(struct engine *engine);
