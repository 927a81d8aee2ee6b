/* For `lookup --maps`: from run-time addresses to builds. */
#pragma once

#include "ext/query/process_map.h"
#include "tools/builds/saved_map.h"
#include "tools/cli/finder_flags.h"

/* Zero it. It must not move once it is open. */
struct mapped_lookup {
    struct finder_flags finder_flags;
    struct saved_map saved;
    struct map_choice choice;
    struct stack_placer placer;
    struct intern told; /* the modules that were said to have no build */
};

bool mapped_lookup_open(struct mapped_lookup *lookup, const char *archive, const char *maps,
                        struct error *error);
void mapped_lookup_close(struct mapped_lookup *lookup);

/* Place an exact address. A module whose build is not known or not there is named once. */
bool mapped_lookup_place(struct mapped_lookup *lookup, uint64_t address, struct placed_address *ret,
                         struct error *error);
