/* C++ and Rust names, through libiberty. */
#pragma once

#include "schema/error.h"

/* The name as people read it, without its symbol version. *ret is NULL if that is `name` itself;
 * else the caller frees it. A name that cannot be demangled is no failure: only memory fails. */
enum fault demangle(const char *name, char **ret);
