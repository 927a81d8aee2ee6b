/* The text of /proc/PID/maps. */
#pragma once

#include "schema/base/build_id.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"

struct mapping {
    uint64_t start, end, offset, inode, device;
    char permissions[5];
    char *path; /* without " (deleted)" */
    bool deleted;
};

/* The line is changed, and the path points into it. */
bool mapping_parse(char *line, struct mapping *ret);

/* Take " (deleted)" off a path, and say whether it was there. */
bool strip_deleted(char *path);

struct listed_mapping {
    struct mapping mapping;
    const char *build_id; /* as it is written, or NULL */
};

/* Empty if it has none. */
static inline struct build_id listed_build_id(const struct listed_mapping *listed)
{
    struct build_id id = {0};
    if (listed->build_id)
        build_id_parse(bytes_of_string(listed->build_id), &id);
    return id;
}

struct memory_map {
    VEC(struct listed_mapping) all; /* by address */
    char *text;
};

/* Read a map as people save it: /proc/PID/maps or smaps, or gdb's `info proc mappings`. A line may
 * end with "(BuildId: ID)". Zero *ret, and clear it even after a failure. Messages name the line.
 */
bool memory_map_parse(struct bytes text, struct memory_map *ret, struct error *error);
void memory_map_clear(struct memory_map *map);

/* The one that holds an address, or NULL. */
const struct listed_mapping *memory_map_at(const struct memory_map *map, uint64_t address);
