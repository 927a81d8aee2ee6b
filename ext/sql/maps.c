/* sym_maps(text): a row for each mapping of a memory map. */
#include "ext/sql/functions.h"

enum { START_ADDR, END_ADDR, FILE_OFFSET, PERMS, PATH, BUILD_ID, COLUMNS };

struct maps_cursor {
    struct cursor base;
    struct process_map *map;
};

static bool start(struct cursor *base, struct error *error)
{
    struct maps_cursor *cursor = (struct maps_cursor *)base;
    const struct input *text = &base->inputs[0];
    if (text->value.type == SQLITE_NULL)
        return true;
    if ((text->changed || !cursor->map) &&
        !value_to_map(base->engine, &text->value, &cursor->map, error))
        return false;
    base->row_count = process_map_contents(cursor->map)->all.count;
    return true;
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    const struct listed_mapping *listed =
        &process_map_contents(((struct maps_cursor *)base)->map)->all.items[base->row];
    const struct mapping *mapping = &listed->mapping;
    const uint64_t numbers[] = {mapping->start, mapping->end, mapping->offset};
    if (index <= FILE_OFFSET) {
        sqlite3_result_int64(context, (sqlite3_int64)numbers[index]);
    } else if (index == PERMS && mapping->permissions[0] != '?') {
        result_known_text(context, bytes_of_string(mapping->permissions));
    } else if (index == PATH) {
        result_known_text(context, bytes_of_string(mapping->path));
    } else if (index == BUILD_ID) {
        struct build_id id = listed_build_id(listed);
        char hex[BUILD_ID_HEX_SIZE];
        result_known_text(context, bytes_of_string(build_id_format(&id, hex)));
    }
}

static void clear(struct cursor *base)
{
    process_map_release(((struct maps_cursor *)base)->map);
}

const struct table_type maps_table = {
    .name = "sym_maps",
    .usage = "sym_maps(text)",
    .declaration = "CREATE TABLE x(start_addr INTEGER, end_addr INTEGER, file_offset INTEGER, "
                   "perms TEXT, path TEXT,"
                   " build_id TEXT, arg_text BLOB HIDDEN)",
    .column_count = COLUMNS,
    .argument_count = 1,
    .required_count = 1,
    .typical_rows = 100,
    .cursor_size = sizeof(struct maps_cursor),
    .start = start,
    .column = column,
    .clear = clear,
};
