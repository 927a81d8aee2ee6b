/* Finding a stored layer that resembles another, by the hashes that their directories have. */
#pragma once

#include "schema/archive/catalog.h"
#include "schema/blocks/directory.h"

/* The layer with the most hashes in common, and of those the one that was stored last. ret->blocks
 * is 0 if none has enough. One whose record or directory is damaged is passed over. Inside a read
 * or a write. */
bool likeness_find(struct archive *archive, const uint32_t likeness[LIKENESS_SIZE],
                   struct build_id *ret_id, struct layer_record *ret, struct error *error);

/* Let the layer that starts at `first_block` be found, or no longer. Inside a write. */
bool likeness_add(struct archive *archive, const uint32_t likeness[LIKENESS_SIZE],
                  int64_t first_block, struct error *error);
bool likeness_remove(struct archive *archive, const struct build_id *id,
                     const struct layer_record *layer, struct error *error);
