/* One build, from the first of several URLs that has it whole. */
#pragma once

#include "schema/archive/copy.h"

/* A server is asked for a whole id; an archive that a URL names knows a build by any name. The
 * caller frees *ret_source, which says where it came from. `ret` starts zeroed. */
bool download_build(const strings *urls, const char *name, struct build_copy *ret,
                    char **ret_source, struct error *error);
