/* Frames that agree with an archive's build show nothing if they also agree with another one, which
 * this machine has at the module's path: the archive may be a rebuild behind. */
#pragma once

#include "tools/builds/candidates.h"

/* The file at the module's path, unless it is among `known` or younger than `written`. It is read
 * into the memory of finder->rivals, and nowhere else. *ret is empty if there is none. */
bool rival_find(struct finder *finder, const struct module_clues *clues,
                const candidate_list *known, int64_t written, struct build_id *ret,
                struct error *error);
