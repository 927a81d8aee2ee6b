/* The values of options that have units. Both exit if it is wrong, with the option's `name`. */
#pragma once

#include "tools/cli/cli.h"

/* In seconds. */
int64_t option_age(const struct verb *verb, const char *name);

/* In bytes. */
int64_t option_size(const struct verb *verb, const char *name);
