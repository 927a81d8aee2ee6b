/* What the public frames leave out. */
#pragma once

#include "schema/base/build_id.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"

struct engine;

/* Replace `ret` with the file that declares each frame's function, innermost first, or "". */
bool query_declaring_files(struct engine *engine, const struct build_id *id, uint64_t address,
                           strings *ret, struct error *error);
