/* A memory map that the user gives, and what it says of its modules. */
#pragma once

#include "schema/base/memory_map.h"
#include "tools/builds/finder.h"

struct saved_map {
    struct buffer text; /* in UTF-8 */
    struct memory_map map;
    int64_t taken; /* at the latest, in nanoseconds since 1970; 0 if nothing tells */
};

/* Zero *ret, and clear it even after a failure. */
bool saved_map_read(const char *path, struct saved_map *ret, struct error *error);
void saved_map_clear(struct saved_map *saved);

struct module_clues saved_map_clues(const struct saved_map *saved,
                                    const struct listed_mapping *listed);

struct map_choice {
    struct finder *finder;
    const struct saved_map *saved; /* of which only the time is used */
};

/* A build_chooser, whose context is one of those. */
bool saved_map_choose(void *context, const struct listed_mapping *listed, struct build_id *ret,
                      struct error *error);
