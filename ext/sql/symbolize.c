/* symbolize(build_id, addr): a row for each frame. */
#include "ext/query/build_names.h"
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
    const struct batch *batch; /* or NULL */
    size_t next;               /* of its requests */
    struct batch_row batch_row;
    struct error *failure; /* the current request's, if it has rows but no answer */
};

static inline void prefetch_text(const struct text *text)
{
    if (!text)
        return;
    __builtin_prefetch(&text->item.references, 1);
    __builtin_prefetch(&text->size);
}

/* Fetch the texts that are about to be lent side by side, rather than each as it is wanted. */
static void take_answer(struct symbolize_cursor *cursor)
{
    const struct row *row = cursor->answer.row;
    cursor->base.row_count = row ? row->count : 0;
    bool wants_shown = cursor->base.columns_used >> FUNCTION & 1;
    for (size_t i = 0; i < cursor->base.row_count; i++) {
        const struct frame *frame = &row->frames[i];
        prefetch_text(wants_shown && frame->shown ? frame->shown : frame->name);
        prefetch_text(frame->file);
    }
}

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
    take_answer(cursor);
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

static void result_shown(sqlite3_context *context, struct engine *engine, struct frame *frame)
{
    if (!frame->name)
        return;
    struct text *shown = frame_shown(engine, frame);
    if (shown)
        result_cached_text(context, shown);
    else
        sqlite3_result_error_nomem(context);
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    struct symbolize_cursor *cursor = (struct symbolize_cursor *)base;
    if (!cursor->answer.row)
        return;
    struct frame *frame = &cursor->answer.row->frames[base->row];
    bool inlined = base->row + 1 < base->row_count;
    switch (index) {
    case DEPTH:
        sqlite3_result_int64(context, (sqlite3_int64)base->row);
        break;
    case FUNCTION:
        result_shown(context, base->engine, frame);
        break;
    case LINKAGE_NAME:
        result_cached_text(context, frame->name);
        break;
    case FILE_PATH:
        result_cached_text(context, frame->file);
        break;
    case LINE:
        result_known_number(context, frame->line);
        break;
    case COL:
        result_known_number(context, frame->column);
        break;
    case DISCRIMINATOR:
        if (frame->file || frame->line)
            sqlite3_result_int64(context, frame->discriminator);
        break;
    case INLINED:
        sqlite3_result_int(context, inlined);
        break;
    case FUNCTION_OFFSET:
        if (!inlined && frame->name)
            sqlite3_result_int64(context, (sqlite3_int64)cursor->answer.function_offset);
        break;
    default:
        result_known_number(context, frame->decl_line);
    }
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
    .more = more,
    .column = column,
    .pointer = pointer,
    .identity = identity,
    .clear = clear,
};
