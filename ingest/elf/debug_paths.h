/* The paths at which a companion file may lie, likeliest first. */
#pragma once

#include "ingest/elf/companions.h"

struct debug_paths {
    strings by_id, by_name;
};

/* False when memory runs out. */
bool debug_paths_list(const struct ingest_options *options, const struct companion *wanted,
                      struct debug_paths *ret);
