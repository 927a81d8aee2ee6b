/* Where the C API's statuses meet the errors of the rest. */
#pragma once

#include "ext/include/symlite.h"
#include "schema/base/error.h"

/* Turn what a public function gave into an error. */
static inline bool succeeded(enum symlite_status status, struct error *error)
{
    return !status || fail(error, (enum fault)status, "%s", symlite_error_message());
}
