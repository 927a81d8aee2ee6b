/* Hits and weight per slice, module, function or line, in itself and with all that it calls. */
#pragma once

#include "tools/report/report.h"

struct top_row {
    const struct profile_function *slices[SLICE_KINDS]; /* outermost first, and ended by NULL */
    const struct profile_function *function;            /* NULL in a row of slices alone */
    const char *file;
    uint32_t line;
    uint32_t order; /* of its slice of time */
    uint32_t open;  /* how often it is on the walk's stack: recursion counts once */
    int64_t self_hits, total_hits, self_weight, total_weight;
    int64_t self_base, total_base;
    double self_change, total_change; /* of its shares since the base */
};

typedef VEC(struct top_row) top_rows;

/* The costliest first or, beside a base, those that changed most. False when memory runs out. */
bool top_rows_make(const struct report *report, top_rows *ret);

/* Of the whole profile, or of its base, from 0 to 1. */
double share_of_profile(const struct profile *profile, int64_t hits, int64_t weight);
double share_of_base(const struct profile *profile, int64_t cost);
