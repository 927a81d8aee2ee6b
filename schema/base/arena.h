/* Strings that are freed together. */
#pragma once

#include "schema/base/bytes.h"

/* A zeroed one is empty. */
struct arena {
    struct arena_chunk *chunk;
    size_t used, capacity;
};

/* A NUL-terminated copy that never moves, or NULL. */
const char *arena_copy(struct arena *arena, struct bytes text);
void arena_clear(struct arena *arena);
