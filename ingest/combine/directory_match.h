/* Telling two programs apart by what their layers' directories hold. */
#pragma once

#include "schema/archive/record.h"
#include "schema/blocks/directory.h"

struct outline {
    int64_t contents;
    const struct directory *directory;
};

struct outline_verdict {
    char difference[160];  /* empty if they may be the same program */
    bool addresses_differ; /* they are relocatable, and we laid their sections out differently */
};

/* False when memory runs out. */
bool outlines_compare(struct outline a, struct outline b, struct outline_verdict *ret);
