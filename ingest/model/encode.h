/* From a model to a layer's stored blocks. */
#pragma once

#include "ingest/model/model.h"
#include "schema/blocks/directory.h"

struct encoded_layer {
    struct buffer *blocks; /* the directory, then the blocks that it lists */
    size_t block_count;
    size_t function_count; /* for the summary */
};

/* Work to be done beside the steps that only one thread can take. It may set the unwind blocks. */
struct side_work {
    bool (*run)(void *context, struct error *error);
    void *context;
};

/* `layout` gives the segments, sections and fingerprint. The model can only be destroyed
 * afterwards. */
bool model_encode(struct model *model, const struct directory *layout, struct side_work side,
                  struct encoded_layer *ret, struct error *error);
void encoded_layer_clear(struct encoded_layer *layer);
