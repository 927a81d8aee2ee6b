/* What a new codebook holds besides its codes. */
#pragma once

#include "ingest/encode/contents.h"

/* Zero it. */
struct vocabulary {
    struct buffer dictionary;
    VEC(uint32_t) callees; /* by their numbers, the commonest first */
};

/* The functions must have their numbers. False when memory runs out. */
bool vocabulary_choose(struct entry_list functions, struct vocabulary *ret);
void vocabulary_clear(struct vocabulary *vocabulary);
