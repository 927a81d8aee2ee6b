/* Adding a layer to a build so that no address gets a poorer answer than either had. */
#pragma once

#include "ingest/combine/arrival.h"

/* Store the arrival, which has its blocks and is of the same program, unless it adds nothing; fuse
 * it with a stored layer if each has what the other lacks. `record` is from store_open_build().
 * *ret_improved says whether the build's answers may have changed. */
bool store_best(struct archive *archive, struct build_record *record, const struct arrival *arrival,
                bool force, bool *ret_improved, struct error *error);
