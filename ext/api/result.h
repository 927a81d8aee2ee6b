/* Gathers a batch's frames, strings and errors, and lays them out as one allocation. */
#pragma once

#include "ext/api/handle.h"
#include "ext/sql/batch.h"
#include "schema/base/hash_table.h"

/* A string of an archive that has been copied already. */
struct copied_string {
    uint64_t digest;
    uint32_t number; /* of the function or file */
    uint32_t kind;   /* which of its strings */
    size_t offset;
};

/* Zero it, and set the first three. Until the end, string pointers hold offsets plus one. */
struct result_builder {
    struct engine *engine;
    uint32_t flags;
    size_t request_count;
    struct buffer memory; /* the result, its ranges, then the frames so far */
    size_t frame_count;
    size_t first_frame; /* of the current request */
    struct buffer strings;
    HASH_TABLE(struct copied_string) copied;
    VEC(struct symlite_error) errors;
};

/* All of these fail only when memory runs out. */
bool result_start(struct result_builder *builder);
/* The rows of a request come one after another. */
bool result_add_frame(struct result_builder *builder, size_t request, const struct batch_row *row);
bool result_add_error(struct result_builder *builder, size_t request, const struct error *error);

#define NO_FAILURE SIZE_MAX

/* Give `request` the frames of `twin`, or its error, which is errors.items[failure]. */
bool result_repeat(struct result_builder *builder, size_t request, size_t twin, size_t failure);
bool result_finish(struct result_builder *builder, struct symlite_result **ret);
void result_builder_clear(struct result_builder *builder);
