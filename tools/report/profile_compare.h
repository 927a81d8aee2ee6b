/* Two profiles as one, to show what changed between them. They may be of different builds. */
#pragma once

#include "tools/report/profile.h"

/* Add the stacks of `base`, which must outlast the profile. Functions of one name are one function
 * if their modules have one name, or if neither module has a namesake in the other profile. False
 * when memory runs out. */
bool profile_compare(struct profile *profile, const struct profile *base, bool by_weight);

/* In the measure that is compared. */
static inline int64_t compared_cost(const struct profile *profile, int64_t hits, int64_t weight)
{
    return profile->compares_weights ? weight : hits;
}
