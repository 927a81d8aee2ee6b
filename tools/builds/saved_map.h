/* A memory map that the user gives, and what it says of its modules. */
#pragma once

#include "ingest/inputs/clues.h"
#include "schema/base/memory_map.h"

struct saved_map {
    struct memory_map map;
    int64_t taken; /* at the latest, in nanoseconds since 1970; 0 if nothing tells */
};

/* Zero *ret, and clear its map even after a failure. */
bool saved_map_read(const char *path, struct saved_map *ret, struct error *error);

struct module_clues saved_map_clues(const struct saved_map *saved,
                                    const struct listed_mapping *listed);
