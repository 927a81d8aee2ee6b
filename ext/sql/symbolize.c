/* symbolize(build_id, addr): a row for each frame. */
#include "ext/engine/memo_lookup.h"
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
    struct recalled recalled;
    const struct batch *batch;
    struct answer answer; /* of a batch, which is sorted and has no repeats */
};

static bool start(struct cursor *base, struct error *error)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    cursor->batch = NULL;
    if (base->inputs[0].value.type == SQLITE_NULL) {
        cursor->batch = sqlite3_value_pointer(base->raw_inputs[0], BATCH_POINTER);
        base->row_count =
            cursor->batch ? (cursor->batch->count + BATCH_ROW_SIZE - 1) / BATCH_ROW_SIZE : 0;
        return true;
    }
    if (base->inputs[1].value.type == SQLITE_NULL)
        return true;

    const struct build_key *key = cursor_key(base, error);
    uint32_t used = base->columns_used;
    unsigned wanted = (used >> FUNCTION & 1 ? WANT_FUNCTION : 0U) |
                      (used >> LINKAGE_NAME & 1 ? WANT_LINKAGE_NAME : 0U) |
                      (used >> FILE_PATH & 1 ? WANT_FILE : 0U);
    uint64_t address;
    if (!key || !value_to_address(&base->inputs[1].value, &address, error) ||
        !recall(base->engine, key, address, wanted, &cursor->recalled, error))
        return false;
    base->row_count = cursor->recalled.answer ? cursor->recalled.answer->count : 0;
    return true;
}

static void lend_text(sqlite3_context *context, struct memo *memo, struct memo_text text)
{
    if (!text.size)
        return;
    memo->references++;
    sqlite3_result_text(context, memo_at(memo, text.at), (int)text.size, memo_return_text);
}

static bool answer_batch_row(struct symbolize_cursor *cursor)
{
    const struct batch *batch = cursor->batch;
    size_t first = cursor->base.row * BATCH_ROW_SIZE;
    struct error error;
    for (size_t i = first; i < MIN(first + BATCH_ROW_SIZE, batch->count); i++) {
        const struct batch_request *request = &batch->requests[i];
        bool ok = lookup(cursor->base.engine, &batch->keys[request->key], request->address, true,
                         &cursor->answer, &error);
        if (!batch->take(batch->context, &cursor->answer, ok ? NULL : &error))
            return false;
    }
    return true;
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    if (cursor->batch) {
        sqlite3_result_int(context, answer_batch_row(cursor));
        return;
    }
    const struct memo_answer *answer = cursor->recalled.answer;
    const struct memo_frame *frame = &answer->frames[base->row];
    bool inlined = base->row + 1 < base->row_count;
    switch (index) {
    case DEPTH:
        sqlite3_result_int64(context, (sqlite3_int64)base->row);
        break;
    case FUNCTION:
        lend_text(context, cursor->recalled.memo, frame->function);
        break;
    case LINKAGE_NAME:
        lend_text(context, cursor->recalled.memo, frame->linkage_name);
        break;
    case FILE_PATH:
        lend_text(context, cursor->recalled.memo, frame->file);
        break;
    case LINE:
        result_known_number(context, frame->line);
        break;
    case COL:
        result_known_number(context, frame->column);
        break;
    case DISCRIMINATOR:
        if (frame->discriminator)
            sqlite3_result_int64(context, frame->discriminator - 1);
        break;
    case INLINED:
        sqlite3_result_int(context, inlined);
        break;
    case FUNCTION_OFFSET:
        if (!inlined && answer->is_named)
            sqlite3_result_int64(context, (sqlite3_int64)answer->function_offset);
        break;
    default:
        result_known_number(context, frame->decl_line);
    }
}

static void clear(struct cursor *base)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    recalled_clear(&cursor->recalled);
    answer_clear(&cursor->answer);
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
