/* Keeping every layout in which a build's binary has been seen. Those that no layer has as its own
 * segments are in one more layer, which is only a directory. All of this is inside a write. */
#pragma once

#include "schema/archive/catalog.h"
#include "schema/blocks/directory.h"

/* Distinct layouts, whose segments it owns. A zeroed one is empty. */
typedef VEC(struct segment_table) layout_set;

void layout_set_clear(layout_set *set);

/* Add those of a layer with these contents. False when memory runs out. */
bool layout_set_add(layout_set *set, int64_t contents, const struct directory *directory);

/* Add those of all a record's layers. `blocks` is NULL for a record of this archive, else it has
 * each layer's blocks. A damaged layer has none. */
bool layout_set_gather(layout_set *set, struct archive *archive, const struct build_record *record,
                       struct buffer *const *blocks, struct error *error);

/* See that the build has all of the set, which must include what it has now. */
bool layout_set_store(const layout_set *set, struct archive *archive, struct build_record *record,
                      struct error *error);
