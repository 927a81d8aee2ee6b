/* From a model to a layer's contents, and through the encoder. */
#pragma once

#include "ingest/encode/encode.h"
#include "ingest/model/numbering.h"

/* `layout` gives the segments, sections and fingerprint. The model can only be destroyed
 * afterwards. */
bool model_encode(struct model *model, const struct directory *layout, struct encoded_layer *ret,
                  struct error *error);

/* The same for a model that has been numbered already. */
bool model_encode_numbered(struct model *model, const struct numbering *numbering,
                           const struct directory *layout, struct encoded_layer *ret,
                           struct error *error);
