/* Encoding a finished layer again: in the present format, and after the base that its new archive
 * has for it. */
#pragma once

#include "ingest/encode/encode.h"
#include "schema/archive/layer_reader.h"

/* `ret` stays empty if the layer has a later release's additions, which would be lost. */
bool layer_recode(const struct job *job, struct layer_reader *layer, struct encoded_layer *ret,
                  struct error *error);
