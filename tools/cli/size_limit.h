/* prune --max-size: which builds must go for the rest to fit. */
#pragma once

#include "tools/cli/removal.h"

/* Remove some of `candidates`, which are sound and come oldest first. From the newest down, each
 * stays if it fits beside those that have stayed. *ret_size is what is left, which is above `limit`
 * only if they have all gone. */
bool remove_until_it_fits(struct removal *removal, const build_ids *candidates, int64_t limit,
                          int64_t *ret_size, struct error *error);
