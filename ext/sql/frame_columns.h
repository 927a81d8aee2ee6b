/* The columns that symbolize() and symbolize_stack() have for a frame. */
#pragma once

#include "ext/sql/values.h"

#define FRAME_DECLARATION                                                                          \
    "depth INTEGER, function TEXT, linkage_name TEXT, file TEXT, line INTEGER, col INTEGER,"       \
    " discriminator INTEGER, inlined INTEGER, function_offset INTEGER, decl_line INTEGER"

enum frame_column {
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
    FRAME_COLUMNS
};

static inline void prefetch_text(const struct text *text)
{
    if (!text)
        return;
    __builtin_prefetch(&text->item.references, 1);
    __builtin_prefetch(&text->size);
}

/* Fetch the texts that are about to be lent side by side, rather than each as it is wanted. Gives
 * the number of frames. */
static inline size_t prefetch_frames(const struct answer *answer, uint32_t columns_used)
{
    size_t count = answer->row ? answer->row->count : 0;
    bool wants_shown = columns_used >> FUNCTION & 1;
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = &answer->row->frames[i];
        prefetch_text(wants_shown && frame->shown ? frame->shown : frame->name);
        prefetch_text(frame->file);
    }
    return count;
}

/* The answer must have a row. */
void result_frame_column(sqlite3_context *context, struct engine *engine,
                         const struct answer *answer, size_t depth, int index);

/* As sym_status() gives it. */
const char *answer_status(const struct answer *answer);
