/* Making a build's debug file or its own archive. Each is the work of another run of this program,
 * which gives its memory back, and whose failure costs one request. */
#pragma once

#include "schema/base/error.h"
#include "tools/serve/routes.h"

/* *ret is a file in TMPDIR that has no name. */
bool make_file(const struct route *route, const char *archive, int *ret, struct error *error);
