/* The index of a .dwp package, in GNU's version 2 and DWARF's version 5. */
#pragma once

#include "ingest/dwarf/sections.h"

/* Give the unit's share of the package's sections. False if it is not there. */
bool package_find(const struct debug_bytes *package, uint64_t id, struct debug_bytes *ret);
