/* symbolize_stack(maps, stack): a row for each frame of a stack of run-time addresses. */
#include "ext/sql/frame_columns.h"
#include "ext/sql/functions.h"

enum { POSITION, MODULE, BUILD_ID, ADDR, STATUS, OWN_COLUMNS };

struct stack_cursor {
    struct cursor base;
    struct stack_placer placer;
    address_stack stack;
    size_t next; /* position */
    struct placed_address placed;
    struct answer answer;
};

static bool start(struct cursor *base, struct error *error)
{
    struct stack_cursor *cursor = (struct stack_cursor *)base;
    const struct input *maps = &base->inputs[0], *stack = &base->inputs[1];
    cursor->next = cursor->stack.count = 0;
    cursor->placer.engine = base->engine;
    cursor->placer.is_return = false;
    if (maps->value.type == SQLITE_NULL)
        return true;
    if ((maps->changed || !cursor->placer.map) &&
        !value_to_map(base->engine, &maps->value, &cursor->placer.map, error))
        return false;
    return stack->value.type == SQLITE_NULL || value_to_stack(&stack->value, &cursor->stack, error);
}

/* Unlike anonymous memory, the heap and the stack. */
static bool has_build(const char *path)
{
    return path[0] == '[' ? !strcmp(path, "[vdso]") : path[0];
}

static bool more(struct cursor *base, struct error *error)
{
    struct stack_cursor *cursor = (struct stack_cursor *)base;
    struct placed_address *placed = &cursor->placed;
    if (cursor->next == cursor->stack.count)
        return true;
    if (!stack_place_next(&cursor->placer, cursor->stack.items[cursor->next++], placed, error))
        return false;
    /* Without an ELF address, it still tells whether the build is known. */
    if (placed->key &&
        !lookup(base->engine, placed->key, placed->has_address ? placed->address : UINT64_MAX,
                &cursor->answer, error))
        return false;
    if (!placed->has_address)
        answer_clear(&cursor->answer);
    if (!placed->key)
        cursor->answer.build_known = !placed->listed || !has_build(placed->listed->mapping.path);
    base->row_count = prefetch_frames(&cursor->answer, base->columns_used >> OWN_COLUMNS) ?: 1;
    return true;
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    const struct stack_cursor *cursor = (struct stack_cursor *)base;
    const struct placed_address *placed = &cursor->placed;
    if (index >= OWN_COLUMNS && cursor->answer.row)
        result_frame_column(context, base->engine, &cursor->answer, base->row, index - OWN_COLUMNS);
    else if (index == OWN_COLUMNS + DEPTH || index == OWN_COLUMNS + INLINED)
        sqlite3_result_int(context, 0);
    else if (index == POSITION)
        sqlite3_result_int64(context, (sqlite3_int64)cursor->next - 1);
    else if (index == MODULE && placed->listed)
        result_known_text(context, bytes_of_string(placed->listed->mapping.path));
    else if (index == BUILD_ID && placed->key)
        result_known_text(context, bytes_of_string(placed->hex_id));
    else if (index == ADDR && placed->has_address)
        sqlite3_result_int64(context, (sqlite3_int64)placed->address);
    else if (index == STATUS)
        sqlite3_result_text(context, answer_status(&cursor->answer), -1, SQLITE_STATIC);
}

static uint64_t identity(const struct cursor *base)
{
    return ((const struct stack_cursor *)base)->next * INLINE_MAX_DEPTH + base->row;
}

static void clear(struct cursor *base)
{
    struct stack_cursor *cursor = (struct stack_cursor *)base;
    answer_clear(&cursor->answer);
    process_map_release(cursor->placer.map);
    free(cursor->stack.items);
}

const struct table_type symbolize_stack_table = {
    .name = "symbolize_stack",
    .usage = "symbolize_stack(maps, stack)",
    .declaration =
        "CREATE TABLE x(position INTEGER, module TEXT, build_id TEXT, addr INTEGER, status "
        "TEXT, " FRAME_DECLARATION ", arg_maps BLOB HIDDEN, arg_stack BLOB HIDDEN)",
    .column_count = OWN_COLUMNS + FRAME_COLUMNS,
    .argument_count = 2,
    .required_count = 2,
    .typical_rows = 30,
    .cursor_size = sizeof(struct stack_cursor),
    .start = start,
    .more = more,
    .column = column,
    .identity = identity,
    .clear = clear,
};
