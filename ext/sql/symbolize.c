/* symbolize(build_id, addr): a row for each frame. */
#include "ext/sql/batch.h"
#include "ext/sql/functions.h"

enum {
    DEPTH,
    FUNCTION,
    LINKAGE_NAME,
    FILE_PATH,
    LINE,
    COL,
    DISCRIMINATOR,
    INLINED,
    FUNCTION_OFFSET,
    DECL_LINE,
    COLUMNS
};

struct symbolize_cursor {
    struct cursor base;
    struct answer answer;
    const struct batch *batch;
    struct batch_row batch_row;
    struct error *batch_error;
};

static bool start_batch(struct symbolize_cursor *cursor, struct error *error)
{
    cursor->batch = sqlite3_value_pointer(cursor->base.raw_inputs[0], BATCH_POINTER);
    if (!cursor->batch)
        return true;
    if (!cursor->batch_error && !(cursor->batch_error = malloc(sizeof(struct error))))
        return fail_nomem(error);
    cursor->base.row_count = cursor->batch->count;
    return true;
}

static bool start(struct cursor *base, struct error *error)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    cursor->batch = NULL;
    if (base->inputs[0].value.type == SQLITE_NULL)
        return start_batch(cursor, error);
    if (base->inputs[1].value.type == SQLITE_NULL)
        return true;

    const struct build_key *key = cursor_key(base, error);
    uint64_t address;
    if (!key || !value_to_address(&base->inputs[1].value, &address, error) ||
        !lookup(base->engine, key, address, base->columns_used >> FILE_PATH & 1, &cursor->answer,
                error))
        return false;
    base->row_count = cursor->answer.frames.count;
    return true;
}

static void batch_column(struct symbolize_cursor *cursor, sqlite3_context *context)
{
    const struct batch_request *request = &cursor->batch->requests[cursor->base.row];
    bool ok = lookup(cursor->base.engine, &cursor->batch->keys[request->key], request->address,
                     true, &cursor->answer, cursor->batch_error);
    cursor->batch_row = (struct batch_row){&cursor->answer, ok ? NULL : cursor->batch_error};
    sqlite3_result_pointer(context, &cursor->batch_row, BATCH_ROW_POINTER, NULL);
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    if (cursor->batch) {
        batch_column(cursor, context);
        return;
    }
    const struct frame *frame = &cursor->answer.frames.items[base->row];
    bool inlined = base->row + 1 < base->row_count;
    switch (index) {
    case DEPTH:
        sqlite3_result_int64(context, (sqlite3_int64)base->row);
        break;
    case FUNCTION:
        result_demangled(context, base->engine, frame->function_block, frame->function);
        break;
    case LINKAGE_NAME:
        result_known_text(context, function_name(frame->function));
        break;
    case FILE_PATH:
        result_known_text(context, frame->file);
        break;
    case LINE:
        result_known_number(context, frame->site->line);
        break;
    case COL:
        result_known_number(context, frame->site->column);
        break;
    case DISCRIMINATOR:
        if (frame->site->file || frame->site->line)
            sqlite3_result_int64(context, frame->site->discriminator);
        break;
    case INLINED:
        sqlite3_result_int(context, inlined);
        break;
    case FUNCTION_OFFSET:
        if (!inlined && frame->function->name_size)
            sqlite3_result_int64(context, (sqlite3_int64)cursor->answer.function_offset);
        break;
    default:
        result_known_number(context, frame->function->decl_line);
    }
}

static void clear(struct cursor *base)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    answer_clear(&cursor->answer);
    free(cursor->batch_error);
}

const struct table_type symbolize_table = {
    .name = "symbolize",
    .usage = "symbolize(build_id, addr)",
    .declaration = "CREATE TABLE x(depth INTEGER, function TEXT, linkage_name TEXT, file TEXT,"
                   " line INTEGER, col INTEGER, discriminator INTEGER, inlined INTEGER,"
                   " function_offset INTEGER, decl_line INTEGER,"
                   " arg_build_id BLOB HIDDEN, arg_addr BLOB HIDDEN)",
    .column_count = COLUMNS,
    .argument_count = 2,
    .required_count = 2,
    .typical_rows = 2,
    .cursor_size = sizeof(struct symbolize_cursor),
    .start = start,
    .column = column,
    .clear = clear,
};
