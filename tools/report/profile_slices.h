/* Which slice a sample falls in, if any: by its process, thread, recording and time, or its labels.
 */
#pragma once

#include "tools/report/profile_loader.h"

/* Samples that share their stacks. */
struct slice {
    uint32_t number; /* from 0, which is that of all samples if they are not divided */
    uint32_t root;   /* the stack that calls their outermost frames, or NO_CALLER */
    uint32_t labels; /* as in a stack */
};

struct slice_thread;
struct slice_event;

/* Zero it and set the loader. */
struct slicer {
    struct loader *loader;
    VEC(struct slice_thread) threads;
    VEC(struct slice_event) events;
    int64_t step, span;   /* of time */
    sqlite3_stmt *labels; /* of one sample; NULL if none are wanted */
    struct intern keys, root_keys;
    VEC(struct slice) slices; /* by the numbers of the keys */
    VEC(uint32_t) roots;      /* likewise */
};

/* What the slicer needs of a sample. */
#define SLICER_COLUMNS "id, thread_id, event_id, timestamp"

/* Whether the filter looks at more of a sample than its stack. */
static inline bool filter_needs_slicer(const struct profile_filter *filter)
{
    return filter->keeps_labels || filter->slicing.by[0] ||
           slicing_needs_threads(&filter->slicing) || slicing_needs_times(&filter->slicing);
}

/* Fails if a process or thread that is asked for is not there. */
bool slicer_start(struct slicer *slicer, struct error *error);
void slicer_clear(struct slicer *slicer);

/* `row` has SLICER_COLUMNS from `first` on. *ret is NULL if the sample is left out, and else valid
 * until the next call. */
bool slicer_take(struct slicer *slicer, sqlite3_stmt *row, int first, const struct slice **ret,
                 struct error *error);

/* Call `load` for the ranges of each recording, with the loader set to that recording and its
 * slice. */
bool slicer_each_recording(struct slicer *slicer,
                           bool (*load)(struct loader *loader, struct error *error),
                           struct error *error);
