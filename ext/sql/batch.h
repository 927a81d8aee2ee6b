/* How the C API passes a whole batch through symbolize(), as carray() takes an array: bound as a
 * pointer in place of the build id, it gives the rows of each request in turn. That argument's
 * hidden column then has a pointer to the row, which is quicker to read than its columns. SQL text
 * can make neither pointer. */
#pragma once

#include "ext/engine/lookup.h"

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

/* Valid until the next step. A request that failed has one row, with no frame. */
struct batch_row {
    size_t request;
    struct frame *frame;
    bool is_inlined;
    uint64_t function_offset;
    struct error *failure;
};
