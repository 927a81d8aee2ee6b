/* C++ and Rust names, through libiberty. */
#pragma once

#include "schema/base/error.h"

/* Back-references let a short name expand exponentially. */
enum { DEMANGLED_MAX_SIZE = 1 << 20 };

static inline bool is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

enum demangle_style {
    DEMANGLE_FULL,
    DEMANGLE_NAME_ONLY, /* without return type, parameters, qualifiers and suffixes */
};

/* The name as people read it, without its symbol version. *ret is NULL if that is `name` itself;
 * else the caller frees it. A name that cannot be demangled is no failure, nor is a long one for
 * which no thread can be had: only the heap fails. */
enum fault demangle(const char *name, enum demangle_style style, char **ret);
