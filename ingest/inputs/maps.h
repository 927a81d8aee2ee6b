/* The way from a mapping of a running process to its file. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "schema/base/memory_map.h"
#include "schema/base/path.h"

/* A path at which the very file that is mapped can be reached. */
bool mapping_locate(pid_t pid, const struct mapping *mapping, char ret[PATH_MAX],
                    struct stat *ret_status);
