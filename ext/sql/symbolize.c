/* symbolize(build_id, addr): a row for each frame. */
#include "ext/query/build_names.h"
#include "ext/sql/batch.h"
#include "ext/sql/frame_columns.h"
#include "ext/sql/functions.h"

struct symbolize_cursor {
    struct cursor base;
    struct answer answer;
    const struct batch *batch; /* or NULL */
    size_t next;               /* of its requests */
    struct batch_row batch_row;
    struct error *failure; /* the current request's, if it has rows but no answer */
};

static bool start(struct cursor *base, struct error *error)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    cursor->batch = NULL;
    cursor->next = 0;
    if (base->inputs[0].value.type == SQLITE_NULL) {
        cursor->batch = sqlite3_value_pointer(base->raw_inputs[0], BATCH_POINTER);
        cursor->answer.is_sweeping = cursor->batch;
        return true;
    }
    if (base->inputs[1].value.type == SQLITE_NULL)
        return true;
    const struct build_key *key = cursor_key(base, error);
    uint64_t address;
    if (!key || !value_to_address(&base->inputs[1].value, &address, error))
        return false;
    if (!lookup(base->engine, key, address, &cursor->answer, error))
        return false;
    base->row_count = prefetch_frames(&cursor->answer, base->columns_used);
    return true;
}

/* Only want of memory fails a whole batch. */
static bool answer_request(struct symbolize_cursor *cursor, struct error *error)
{
    const struct batch_request *request = &cursor->batch->requests[cursor->next++];
    const struct build_key *key = &cursor->batch->keys[request->key];
    bool ok = lookup(cursor->base.engine, key, request->address, &cursor->answer, error);
    if (ok && !cursor->answer.build_known)
        ok = fail_unknown_build(&key->id, error);
    if (ok) {
        cursor->base.row_count = cursor->answer.row ? cursor->answer.row->count : 0;
        return true;
    }
    if (error->fault == FAULT_NOMEM)
        return false;
    if (!cursor->failure && !(cursor->failure = malloc(sizeof(*error))))
        return fail_nomem(error);
    *cursor->failure = *error;
    cursor->base.row_count = 1;
    return true;
}

static bool more(struct cursor *base, struct error *error)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    while (cursor->batch && !base->row_count && cursor->next < cursor->batch->count)
        if (!answer_request(cursor, error))
            return false;
    return true;
}

static void pointer(struct cursor *base, sqlite3_context *context)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    struct row *row = cursor->answer.row;
    bool is_inlined = base->row + 1 < base->row_count;
    cursor->batch_row = (struct batch_row){
        cursor->next - 1, row ? &row->frames[base->row] : NULL, is_inlined,
        is_inlined ? 0 : cursor->answer.function_offset, row ? NULL : cursor->failure};
    sqlite3_result_pointer(context, &cursor->batch_row, BATCH_ROW_POINTER, NULL);
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    if (cursor->answer.row)
        result_frame_column(context, base->engine, &cursor->answer, base->row, index);
}

static uint64_t identity(const struct cursor *base)
{
    return ((const struct symbolize_cursor *)base)->next * INLINE_MAX_DEPTH + base->row;
}

static void clear(struct cursor *base)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    answer_clear(&cursor->answer);
    free(cursor->failure);
}

const struct table_type symbolize_table = {
    .name = "symbolize",
    .usage = "symbolize(build_id, addr)",
    .declaration =
        "CREATE TABLE x(" FRAME_DECLARATION ", arg_build_id BLOB HIDDEN, arg_addr BLOB HIDDEN)",
    .column_count = FRAME_COLUMNS,
    .argument_count = 2,
    .required_count = 2,
    .typical_rows = 2,
    .cursor_size = sizeof(struct symbolize_cursor),
    .start = start,
    .more = more,
    .column = column,
    .pointer = pointer,
    .identity = identity,
    .clear = clear,
};
