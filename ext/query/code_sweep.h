/* A build's rows in address order with all their frames, for callers that go through much of it.
 * Neighbouring rows share their outer frames, and each name and path is read once and numbered. */
#pragma once

#include "schema/base/arena.h"
#include "schema/base/build_id.h"
#include "schema/base/error.h"
#include "schema/base/hash_table.h"
#include "schema/blocks/code_block.h"
#include "schema/blocks/directory.h"

struct engine;

struct swept_function {
    const char *linkage_name; /* NULL if it is unknown */
    uint32_t decl_line;
    uint32_t decl_file; /* as a frame's file */
};

struct swept_frame {
    uint32_t function; /* an index of the sweep's functions */
    uint32_t file;     /* likewise, plus 1; 0 if it is unknown */
    uint32_t line, column, discriminator;
    uint32_t site, callee; /* the sweep's own */
};

struct swept_row {
    struct interval addresses; /* cut to the window */
    uint64_t function_address;
    uint32_t depth;
    uint32_t shared; /* how many frames are those of the row that was visited before */
    struct swept_frame frames[INLINE_MAX_DEPTH]; /* outermost first */
};

struct numbered_entry {
    uint64_t key;
    uint32_t index;
};

/* Zero it and set the first two. The texts are valid UTF-8, as SQL would show them, unless it is
 * exact. */
struct code_sweep {
    struct engine *engine;
    struct build_key key;
    bool is_exact;

    VEC(struct swept_function) functions;
    VEC(const char *) files;

    struct arena texts;
    HASH_TABLE(struct numbered_entry) numbers;
    uint64_t signature; /* of the layers that the numbers are for */
    uint64_t outermost; /* the key of the row's first function */
    struct swept_row row;
};

typedef bool swept_row_visitor(void *context, const struct swept_row *row, struct error *error);

/* Visit each row of code in the window once. An unknown build has none. */
bool code_sweep_visit(struct code_sweep *sweep, struct interval window, swept_row_visitor *visitor,
                      void *context, struct error *error);

void code_sweep_clear(struct code_sweep *sweep);
