/* What a request's path asks for. No path ever names a file: all that is taken from it is a build
 * id. */
#pragma once

#include "schema/base/build_id.h"

enum route_kind { ROUTE_NONE, ROUTE_HELP, ROUTE_SYMBOLIZE, ROUTE_DEBUG_FILE, ROUTE_ARCHIVE };

struct route {
    enum route_kind kind;
    struct build_id id; /* for the last two */
};

struct route route_of(const char *path);
