/* Which samples a report shows, and how it divides them. */
#pragma once

#include "schema/base/vec.h"

enum slice_kind {
    SLICE_NONE,
    SLICE_RECORDING,
    SLICE_PROCESS,
    SLICE_THREAD,
    SLICE_TIME,
    SLICE_KINDS
};

/* As --by and JSON spell it. */
static inline const char *slice_name(enum slice_kind kind)
{
    return (const char *[]){NULL, "recording", "process", "thread", "time"}[kind];
}

/* A zeroed one takes all samples together. Times are nanoseconds from a recording's first sample.
 */
struct slicing {
    strings processes, threads, modules; /* names or numbers; any of a list will do */
    int64_t from, until;                 /* 0 for no limit */
    enum slice_kind by[SLICE_KINDS];     /* outermost first, and ended by SLICE_NONE */
    int64_t step;                        /* of time; 0 chooses one */
    bool hides_numbers;                  /* of processes and threads, which differ between runs */
};

static inline bool slicing_divides_by(const struct slicing *slicing, enum slice_kind kind)
{
    for (const enum slice_kind *by = slicing->by; *by; by++)
        if (*by == kind)
            return true;
    return false;
}

static inline bool slicing_needs_times(const struct slicing *slicing)
{
    return slicing->from || slicing->until || slicing_divides_by(slicing, SLICE_TIME);
}

static inline bool slicing_needs_threads(const struct slicing *slicing)
{
    return slicing->processes.count || slicing->threads.count ||
           slicing_divides_by(slicing, SLICE_PROCESS) || slicing_divides_by(slicing, SLICE_THREAD);
}
