/* A build with all its stored bytes, for checking it and for copying it as it is. */
#pragma once

#include "schema/archive/catalog.h"
#include "schema/blocks/block.h"

struct whole_build {
    struct build_record record;
    struct buffer *blocks[BUILD_MAX_LAYERS]; /* each layer's, the directory first */
    size_t block_counts[BUILD_MAX_LAYERS];
    strings paths, debug_paths, labels;
};

/* Read a build, and decode each block to prove it sound. If the archive does not have it, the
 * record has no layers. Inside a read. `ret` starts zeroed, and is cleared even after a failure. */
bool whole_read(struct archive *archive, const struct build_id *id, struct unpacker *unpacker,
                struct whole_build *ret, struct error *error);
void whole_clear(struct whole_build *build);

enum whole_outcome { WHOLE_ADDED, WHOLE_IMPROVED, WHOLE_KNOWN };

/* Add what the archive lacks of the build, by the rules of record_wants(), and keep the layouts of
 * both. It must be known to be the same program. Inside a write. */
bool whole_write(struct archive *archive, const struct whole_build *build, bool force,
                 enum whole_outcome *ret, struct error *error);

/* Add only its time, paths and labels. */
bool whole_write_notes(struct archive *archive, const struct whole_build *build,
                       struct error *error);
