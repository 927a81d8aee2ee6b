/* From the rows of a trace database to a profile. */
#pragma once

#include "tools/report/profile.h"

/* Clear the profile even after a failure. */
bool profile_load(struct trace_source source, struct profile_filter filter, struct profile *ret,
                  struct error *error);
