/* From an address to its frames: the one resolver, for SQL, C and the unwinder. */
#pragma once

#include "ext/engine/engine.h"

/* Zero it. It holds its row, so it stays valid whatever else the connection does. */
struct answer {
    struct row *row; /* NULL if the address is unknown */
    uint64_t function_offset;
    bool build_known;
    /* The caller's: it asks for each address once and in order, so rows are not worth caching. */
    bool is_sweeping;
};

/* Replace `answer` with that of an address. On failure it has no row. */
bool lookup(struct engine *engine, const struct build_key *key, uint64_t address,
            struct answer *answer, struct error *error);

static inline void answer_clear(struct answer *answer)
{
    if (answer->row)
        item_release(&answer->row->item);
    answer->row = NULL;
}

/* That of the function whose code it is, or NULL. */
static inline struct text *answer_name(const struct answer *answer)
{
    return answer->row ? answer->row->frames[answer->row->count - 1].name : NULL;
}

/* A name demangled, valid as long as the name. NULL when memory runs out. */
struct text *name_shown(struct engine *engine, struct text *name);

/* The same for a frame that has a name. */
static inline struct text *frame_shown(struct engine *engine, struct frame *frame)
{
    return frame->shown ?: (frame->shown = name_shown(engine, frame->name));
}
