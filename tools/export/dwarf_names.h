/* The strings of a piece, and the names by which debuggers find its functions. */
#pragma once

#include "schema/base/intern.h"

/* `count` offsets from `first` on are those of its scopes, outermost first, and last its own name.
 */
struct qualified_name {
    uint32_t linkage_name;
    uint32_t first, count;
};

/* A zeroed one is empty. The keys of `strings` are the section. */
struct dwarf_names {
    struct intern strings;
    VEC(uint32_t) parts;
    bool failed;
};

/* Its offset in the section. */
uint32_t names_string(struct dwarf_names *names, const char *text);

/* Scopes and names have no template arguments or parameters. Debuggers show the linkage name. */
struct qualified_name names_qualify(struct dwarf_names *names, const char *linkage_name);

/* Hand over the section, and free the rest. */
struct buffer names_finish(struct dwarf_names *names);
