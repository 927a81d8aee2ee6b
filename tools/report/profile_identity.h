/* Which frames are of one function, where their names do not say. */
#pragma once

#include "tools/report/profile_loader.h"

/* What has been looked up so far. A zeroed one is empty. */
struct declaring_files {
    struct intern keys;
    VEC(const char *) files; /* by those */
};

struct frame_place {
    const char *build_id;
    uint64_t address, depth;
    const char *file; /* kept */
};

/* Set the decl_file of the function of a frame, since static functions of two files may have one
 * name and line. */
bool find_declaring_file(struct loader *loader, struct declaring_files *known,
                         struct frame_place place, struct profile_function *function,
                         struct error *error);

void declaring_files_clear(struct declaring_files *known);

/* g++ gives a function with internal linkage no linkage name, so each copy goes by its own symbol,
 * and an inlined one by its bare identifier. Make those one function, and part the lambdas that it
 * leaves with no more than "operator()". False when memory runs out. */
bool join_copies(struct loader *loader);

/* What g++ calls such a function where it is inlined, if it has a symbol's name; else empty. So it
 * is for a template's member, whose bare name may be any instance's. */
struct bytes inlined_name_of(const struct profile_function *function);

/* Whether the name could be that of such an inlined copy. */
bool has_bare_name(const struct profile_function *function);
