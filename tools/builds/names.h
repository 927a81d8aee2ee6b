/* Comparing the function that an input names with the one that a build has. */
#pragma once

#include "schema/base/bytes.h"

/* `name` and `linkage_name` are the build's, and may be NULL. */
bool names_agree(const char *given, const char *name, const char *linkage_name);

/* Whether small programs that have nothing in common often have this function at one address. */
bool is_in_every_program(struct bytes function);
