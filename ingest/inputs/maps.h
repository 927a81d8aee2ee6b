/* The lines of /proc/PID/maps, and the way from one to its file. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "schema/base/path.h"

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

/* A path at which the very file that is mapped can be reached. */
bool mapping_locate(pid_t pid, const struct mapping *mapping, char ret[PATH_MAX],
                    struct stat *ret_status);
