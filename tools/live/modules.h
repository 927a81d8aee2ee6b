/* From mappings to modules and regions. */
#pragma once

#include "tools/live/snapshot.h"

/* Set the process's map from its mappings. */
bool modules_find(const struct snapshot *snapshot, struct error *error);
