/* The links in a package. Programs are run by such names as libfoo.so.1, so those are recorded too.
 */
#pragma once

#include "ingest/inputs/set.h"

struct link {
    char *path, *target; /* both from the package's root */
};

typedef VEC(struct link) links;

/* A hard link's target counts from the root, and it holds both ways. These two fail only when
 * memory runs out. */
bool links_add(links *list, const char *path, const char *target, bool is_hard);

/* Give each input from number `first` on the paths of the links that lead to it. */
bool links_record(links *list, struct input_set *set, size_t first);
void links_clear(links *list);
