/* From an address to its frames: the one lookup path. */
#pragma once

#include "ext/engine/engine.h"
#include "schema/blocks/function_block.h"

struct frame {
    const struct function *function;
    const struct site *site;
    uint32_t function_number;
    struct bytes file; /* empty if unknown or not asked for */
    struct block *function_block, *file_block;
};

/* Zero it. It pins its blocks, so it stays valid whatever else the connection does. */
struct answer {
    VEC(struct frame) frames; /* innermost first */
    uint64_t function_offset;
    int64_t digest; /* of the layer, within which function and file numbers are unique */
    bool build_known;
};

/* Replace `answer` with the frames of an address. On failure it has none. */
bool lookup(struct engine *engine, const struct build_key *key, uint64_t address, bool with_files,
            struct answer *answer, struct error *error);

/* The same for a build_reader. */
bool lookup_in_build(struct engine *engine, struct build *build, uint64_t address, bool with_files,
                     struct answer *answer, struct error *error);

/* Drop its frames and keep its memory, or free that too. */
void answer_release(struct answer *answer);
void answer_clear(struct answer *answer);

/* For a build_reader: an entry of the function blocks and the block that holds it, or NULL. */
const struct function *layer_function(struct engine *engine, const struct build *build,
                                      struct layer *layer, uint32_t number,
                                      struct block **ret_block, struct error *error);

/* The same for the path of a file, which must not be 0. */
const struct bytes *layer_file(struct engine *engine, const struct build *build,
                               struct layer *layer, uint32_t file, struct block **ret_block,
                               struct error *error);

/* The demangled name of an entry of `block`, valid as long as the block. NULL when memory runs
 * out. */
const struct bytes *function_demangled(struct engine *engine, struct block *block,
                                       const struct function *function);
