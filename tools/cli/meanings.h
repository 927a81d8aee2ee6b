/* What the names of builds mean across several archives. */
#pragma once

#include "tools/cli/archives.h"

struct meaning {
    struct build_id id;
    bool is_found;
    struct error error; /* if not; FAULT_NOT_FOUND when another source might have it */
};

/* One for each name, which must fit one build across all the sources. URLs are not asked. The
 * caller frees the array. */
struct meaning *find_meanings(const strings *names, int count, char **sources);
