/* Stacks that break off, as those do that were found by frame pointers in code without any. */
#pragma once

#include "tools/report/profile.h"

/* Set the profile's user_hits and broken_hits. False when memory runs out. */
bool count_broken_stacks(struct profile *profile);
