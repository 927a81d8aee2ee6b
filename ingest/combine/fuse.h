/* One layer from two of the same build, each of which lacked something that the other had. */
#pragma once

#include "ingest/model/contents.h"
#include "schema/archive/layer_reader.h"

/* Every address gets the richer of the two answers, and that of `a` if they are equal. Neither may
 * have a `contents` bit outside CONTENTS_RANKED. The caller clears *ret, even after a failure. */
bool layers_fuse(struct layer_reader *a, struct layer_reader *b, struct layer_record *ret_record,
                 struct encoded_layer *ret, struct error *error);
