/* Which functions of two profiles are the same, though their builds may differ. */
#pragma once

#include "tools/report/profile.h"

struct match_side {
    const struct profile *profile;
    const uint32_t *families; /* by module: equal for those of both sides that correspond */
    uint32_t *numbers;        /* by function, to be filled: equal for those that are the same */
};

/* The numbers count from 1, in the order of the functions; those that no frame has get none. False
 * when memory runs out. */
bool match_functions(const struct match_side sides[2]);
