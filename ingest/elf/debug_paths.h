/* The paths at which a companion file may lie, likeliest first. */
#pragma once

#include "ingest/elf/companions.h"

struct places {
    strings by_id, by_name;
};

/* False when memory runs out. */
bool places_list(const struct ingest_options *options, const struct companion *wanted,
                 struct places *ret);
