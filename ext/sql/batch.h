/* How the C API passes a whole batch through symbolize(): bound as a pointer in place of the build
 * id, it gives a row for each BATCH_ROW_SIZE requests. Reading a row hands their answers to the
 * batch, and gives 1 if it took them all. SQL text cannot make such a pointer. */
#pragma once

#include "ext/engine/lookup.h"

#define BATCH_POINTER "symlite-batch"

enum { BATCH_ROW_SIZE = 256 };

struct batch_request {
    uint64_t address;
    uint32_t key;    /* index into the batch's keys */
    uint32_t origin; /* the caller's own */
};

struct batch {
    const struct build_key *keys;
    const struct batch_request *requests;
    size_t count;
    /* Called in order, with an `error` if the request failed. False stops the batch. */
    bool (*take)(void *context, const struct answer *answer, const struct error *error);
    void *context;
};
