/* Executed ranges as one-location stacks: the parts of the view range_parts, found in one sweep
 * over each build. */
#pragma once

#include "tools/report/profile_loader.h"

/* The modules have been loaded. */
bool profile_load_ranges(struct loader *loader, struct error *error);
