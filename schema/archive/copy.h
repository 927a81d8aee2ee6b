/* A build with all its stored bytes, for checking it and for copying it as it is. */
#pragma once

#include "schema/archive/catalog.h"
#include "schema/blocks/block.h"

struct build_copy {
    struct build_record record;
    struct buffer *blocks[BUILD_MAX_LAYERS]; /* each layer's, the directory first */
    size_t block_counts[BUILD_MAX_LAYERS];
    bool has_layers; /* they are whole, even if reading what follows has failed */
    strings paths, debug_paths, labels;
    VEC(int64_t) path_times; /* of both kinds in turn; those that are missing are the build's */
};

/* Read a build, and decode each block to prove it sound. If the archive does not have it, the
 * record has no layers. Inside a read. `ret` starts zeroed, and is cleared even after a failure. */
bool copy_read(struct archive *archive, const struct build_id *id, struct build_copy *ret,
               struct error *error);

/* The same, but the blocks are proved sound by their checksums alone. */
bool copy_read_quickly(struct archive *archive, const struct build_id *id, struct build_copy *ret,
                       struct error *error);

void copy_clear(struct build_copy *build);

enum copy_outcome { COPY_ADDED, COPY_IMPROVED, COPY_KNOWN };

/* Add what the archive lacks of the build, by the rules of record_wants(), and keep the layouts of
 * both. It must be known to be the same program. Inside a write. */
bool copy_write(struct archive *archive, const struct build_copy *build, bool force,
                enum copy_outcome *ret, struct error *error);

/* Add only its time, paths and labels. */
bool copy_write_notes(struct archive *archive, const struct build_copy *build, struct error *error);
