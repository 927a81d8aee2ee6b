/* Libraries that are loaded only when they are needed. Linked in, libarchive and libdebuginfod
 * would bring dozens of others into the start of every lookup. */
#pragma once

#include <stddef.h>

#include "schema/base/error.h"

/* For a list of functions: a field of each one's type, and each one's name. */
#define LIBRARY_FIELD(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
#define LIBRARY_NAME(name) #name,

/* Fill `functions`, a struct of those fields, from the NULL-terminated `names`, unless that has
 * been done. `package` is what to install if the library is missing. */
bool library_load(const char *soname, const char *package, const char *const *names,
                  void *functions, struct error *error);
