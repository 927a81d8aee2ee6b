#include "ext/sql/functions.h"

int functions_register(struct engine *engine)
{
    static const struct table_type *const tables[] = {
        &symbolize_table, &builds_table, &symbols_table, &lines_table,
        &inlines_table,   &unwind_table, &maps_table,    &symbolize_stack_table};
    int code = conversions_register(engine->archives.host) ?: scalars_register(engine);
    for (size_t i = 0; code == SQLITE_OK && i < COUNT_OF(tables); i++)
        code = table_register(engine, tables[i]);
    return code;
}
