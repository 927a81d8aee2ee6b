/* From a model to a layer's stored blocks. */
#pragma once

#include "ingest/model/numbering.h"
#include "schema/blocks/directory.h"

struct encoded_layer {
    struct buffer *blocks; /* the directory, then the blocks that it lists */
    size_t block_count;
    size_t function_count; /* for the summary */
};

/* `layout` gives the segments, sections and fingerprint. The model can only be destroyed
 * afterwards. */
bool model_encode(struct model *model, const struct directory *layout, struct encoded_layer *ret,
                  struct error *error);

/* The same for a model that has been numbered already. */
bool model_encode_numbered(struct model *model, const struct numbering *numbering,
                           const struct directory *layout, struct encoded_layer *ret,
                           struct error *error);

void encoded_layer_clear(struct encoded_layer *layer);
