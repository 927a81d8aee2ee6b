/* Finding a module's load bias. It needs the map's lock. */
#pragma once

#include "ext/api/map_state.h"

/* Set the bias of a module that has none, if its build's segments give it. `region` holds its
 * start, or is NULL. */
bool map_find_bias(struct symlite_map *map, struct map_module *module,
                   const struct symlite_region *region, struct error *error);
