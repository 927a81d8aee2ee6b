/* Where the build id that an input gives cannot be taken at its word. */
#pragma once

#include "tools/builds/finder.h"

/* Whether this machine shows that the id is of another file than the one that ran, or that the
 * archive has another program under it. If so, a warning says why. */
bool id_is_refuted(struct finder *finder, const struct module_clues *clues, bool *ret,
                   struct error *error);

/* perf's table has an id of an unusual size cut or padded. Give the id of the one build at the
 * module's path that would be written so, or none. */
bool id_restore(struct finder *finder, const struct module_clues *clues, struct build_id *ret,
                struct error *error);
