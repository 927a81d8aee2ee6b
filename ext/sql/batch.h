/* How the C API passes a whole batch through symbolize(): bound as a pointer in place of the build
 * id, it gives a row for each request, whose first column is a pointer to a batch_row. SQL text
 * can neither make nor read such pointers. */
#pragma once

#include "ext/lookup.h"

#define BATCH_POINTER "symlite-batch"
#define BATCH_ROW_POINTER "symlite-batch-row"

struct batch_request {
    uint64_t address;
    uint32_t key;    /* index into the batch's keys */
    uint32_t origin; /* the caller's own */
};

struct batch {
    const struct build_key *keys;
    const struct batch_request *requests;
    size_t count;
};

/* Valid until the next step. */
struct batch_row {
    const struct answer *answer;
    const struct error *error; /* NULL if the request succeeded */
};
