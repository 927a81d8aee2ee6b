/* A large batch of one build, symbolized on two threads: the lower addresses and the upper, each
 * with a handle of its own. More would mostly decode and demangle the same names again. */
#pragma once

#include "ext/include/symlite.h"
#include "schema/base/vec.h"

struct half {
    struct symlite *handle;
    VEC(struct symlite_request) requests; /* in the batch's order */
    uint32_t flags;
    struct symlite_result *result;
};

/* Zero it, and set the first three and the lower half's handle, which it takes over. */
struct halves {
    const char *archive;
    const struct symlite_options *options;
    struct symlite_build_id build;
    struct half of[2];
    uint64_t pivot; /* the upper half's first address; 0 while there is only the lower */
};

static inline size_t half_of(const struct halves *halves, uint64_t address)
{
    return halves->pivot && address >= halves->pivot;
}

/* Replace both results. False when memory runs out. */
bool halves_symbolize(struct halves *halves, const uint64_t *addresses, size_t count,
                      uint32_t flags);
void halves_clear(struct halves *halves);
