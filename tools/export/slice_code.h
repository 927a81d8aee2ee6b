/* From the code rows of a slice to its DWARF. */
#pragma once

#include "tools/export/slices.h"

/* Fill in the slice's piece and the uses of its symbols. A function takes its cold part along. */
bool slice_write_code(struct engine *engine, const struct build_key *key,
                      const struct target *target, const struct slices *slices, struct slice *slice,
                      struct error *error);
