/* Writing a layer's rows, as aliases of and differences from those of the most similar layer. */
#pragma once

#include "schema/archive/catalog.h"

/* Write `blocks` as the rows from layer->first_block on, and set layer->bytes. The bytes that the
 * rows take are added to *written. A damaged row is never shared. Inside a write. */
bool share_write(struct archive *archive, struct layer_record *layer, const struct buffer *blocks,
                 int64_t *written, struct error *error);

/* A larger difference would save little, and be slow to read. */
static inline bool difference_is_small(size_t size, size_t block_size)
{
    return size * 5 < block_size * 3;
}
