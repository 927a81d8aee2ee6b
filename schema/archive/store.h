/* Changing an archive's builds, between archive_begin_write() and archive_end_write(). */
#pragma once

#include "schema/archive/catalog.h"

/* Read a build's record in order to add layers to it. Its Go id, architecture and time are brought
 * up to those of `identity`. With `force`, a damaged one is dropped first. */
bool store_open_build(struct archive *archive, const struct build_record *identity, bool force,
                      struct build_record *ret, bool *ret_was_there, struct error *error);

/* Add a layer with its `layer->blocks` stored blocks to such a record, drop the layers that it
 * covers, and write the record. The layer's rows, size and digest are set here. It shares what it
 * can with the most similar stored layer. */
bool store_layer(struct archive *archive, struct build_record *record,
                 const struct layer_record *layer, const struct buffer *blocks,
                 struct error *error);

/* Drop all layers of such a record. store_layer() must follow. */
bool store_drop_layers(struct archive *archive, struct build_record *record, struct error *error);

/* Note that the build was at a path at `time`, unless it is known to have been there later. */
bool store_path(struct archive *archive, const struct build_id *id, const char *path,
                enum path_kind kind, int64_t time, struct error *error);

/* The same for several, at the time of `identity`. */
bool store_paths(struct archive *archive, const struct build_record *identity, const strings *paths,
                 enum path_kind kind, struct error *error);

/* Those that the build has already are left as they are. */
bool store_labels(struct archive *archive, const struct build_id *id, const strings *labels,
                  struct error *error);

/* Note that the build came in at `time`, unless it is known to have come in later. */
bool store_time(struct archive *archive, const struct build_id *id, int64_t time,
                struct error *error);

/* Delete all of a build, but no row that another needs. `record` is NULL if it is damaged;
 * then no block that another build claims is deleted. */
bool store_remove(struct archive *archive, const struct build_id *id,
                  const struct build_record *record, struct error *error);
