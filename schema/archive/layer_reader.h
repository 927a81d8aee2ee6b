/* One layer's blocks, decoded on demand, for a writer that must know what a layer says. Queries
 * have a cache of their own. */
#pragma once

#include "schema/archive/catalog.h"
#include "schema/blocks/decoder.h"

struct layer_reader {
    struct archive *archive;
    const struct build_id *id;
    struct layer_record record;
    const struct buffer *blocks; /* or NULL, if they are in the archive */
    struct directory *directory;
    void **decoded; /* one for each block that the directory lists */
    struct block_decoder decoder;
};

/* `blocks` has a layer that is not stored yet, the directory first; with NULL the layer is read
 * from the archive, inside a read or a write. All but `record` must outlive the reader, which is
 * closed even after a failure. */
bool layer_reader_open(struct archive *archive, const struct build_id *id,
                       const struct layer_record *record, const struct buffer *blocks,
                       struct layer_reader *ret, struct error *error);
void layer_reader_close(struct layer_reader *layer);

/* Block `number` of a kind, valid until it is released; NULL on failure. */
const void *layer_reader_block(struct layer_reader *layer, enum block_kind kind, uint32_t number,
                               struct error *error);
void layer_reader_release(struct layer_reader *layer, enum block_kind kind, uint32_t number);

/* A block's bytes, unchecked, until the archive is next read. Here the directory is block 0, and
 * the others follow. */
bool layer_reader_stored(const struct layer_reader *layer, uint32_t block, struct bytes *ret,
                         struct error *error);

/* Append one of those, once it has proved sound. */
bool layer_reader_copy_at(struct layer_reader *layer, uint32_t block, struct buffer *ret,
                          struct error *error);

/* The same by its checksum alone: decoding takes ten times as long. */
bool layer_reader_copy_quickly(struct layer_reader *layer, uint32_t block, struct buffer *ret,
                               struct error *error);

static inline bool layer_reader_copy(struct layer_reader *layer, enum block_kind kind,
                                     uint32_t number, struct buffer *ret, struct error *error)
{
    return layer_reader_copy_at(layer, layer->directory->first[kind] + number + 1, ret, error);
}

/* An entry of the function blocks, or NULL on failure. */
const struct function *layer_reader_function(struct layer_reader *layer, uint32_t number,
                                             struct error *error);

/* The path of a file; empty for file 0. */
bool layer_reader_file(struct layer_reader *layer, uint32_t file, struct bytes *ret,
                       struct error *error);

/* Say that the layer refers to what it does not have. Gives false. */
bool layer_reader_damaged(const struct layer_reader *layer, struct error *error);
