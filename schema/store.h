/* Changing an archive's builds. Call these between archive_begin_write() and archive_end_write().
 */
#pragma once

#include "schema/catalog.h"

/* Paths are listed in this order, and within each group in the order in which they came. */
enum path_kind { PATH_BINARY, PATH_DEBUG_FILE };

/* Add a layer with its `layer->blocks` stored blocks to `record`, drop the layers that it covers,
 * and write the record. `record` is what catalog_read() gave, with the build's Go id, architecture
 * and time filled in. The layer's place, size and digest are set here. */
bool store_layer(struct archive *archive, struct build_record *record,
                 const struct layer_record *layer, const struct buffer *blocks,
                 struct error *error);

bool store_path(struct archive *archive, const struct build_id *id, const char *path,
                enum path_kind kind, struct error *error);
bool store_label(struct archive *archive, const struct build_id *id, const char *label,
                 struct error *error);

/* Note that the build came in at `time`, unless it is known to have come in later. */
bool store_time(struct archive *archive, const struct build_id *id, int64_t time,
                struct error *error);

/* Drop a build's record and layers, but not its paths and labels. It may be damaged: no block that
 * another build claims is deleted. */
bool store_drop_layers(struct archive *archive, const struct build_id *id, struct error *error);
