#include "ext/sql/frame_columns.h"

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

void result_frame_column(sqlite3_context *context, struct engine *engine,
                         const struct answer *answer, size_t depth, int index)
{
    struct frame *frame = &answer->row->frames[depth];
    bool inlined = depth + 1 < answer->row->count;
    switch (index) {
    case DEPTH:
        sqlite3_result_int64(context, (sqlite3_int64)depth);
        break;
    case FUNCTION:
        result_shown(context, engine, frame);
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
            sqlite3_result_int64(context, (sqlite3_int64)answer->function_offset);
        break;
    default:
        result_known_number(context, frame->decl_line);
    }
}

const char *answer_status(const struct answer *answer)
{
    if (answer->row)
        return answer->row->frames[0].line ? "ok" : "no-line-info";
    return answer->build_known ? "unknown-address" : "unknown-build";
}
