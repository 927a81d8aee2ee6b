/* C++, Rust and D names, through libiberty, and through LLVM's demangler where that fails. */
#pragma once

#include <string.h>

#include "schema/base/error.h"

static inline bool is_mangled(const char *name)
{
    if (name[0] != '_')
        return false;
    if (name[1] == 'D')
        return (name[2] >= '1' && name[2] <= '9') || !strncmp(name + 2, "main", 4);
    return name[1] == 'Z' || name[1] == 'R';
}

enum demangle_style {
    DEMANGLE_FULL,
    DEMANGLE_NAME_ONLY, /* without return type, parameters, qualifiers and suffixes */
};

/* The name as people read it, without its symbol version. *ret is NULL if that is `name` itself;
 * else the caller frees it. A name that cannot be demangled is no failure, nor is a long one for
 * which no thread can be had: only the heap fails. */
enum fault demangle(const char *name, enum demangle_style style, char **ret);
