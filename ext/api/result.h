/* Gathers a batch's frames, strings and errors, and lays them out as one allocation. */
#pragma once

#include "ext/api/handle.h"
#include "ext/engine/lookup.h"
#include "schema/base/hash_table.h"

/* A string of an archive that has been copied already. */
struct copied_string {
    int64_t digest;
    uint64_t number; /* of the function or file, and which of its strings */
    size_t offset;
};

/* Zero it, and set the first three. Until the end, string pointers hold offsets plus one. */
struct result_builder {
    struct engine *engine;
    uint32_t flags;
    size_t request_count;
    struct buffer memory; /* the result, its ranges, then the frames so far */
    size_t frame_count;
    struct buffer strings;
    VEC(struct copied_string) copied;
    hash_index copied_index;
    VEC(struct symlite_error) errors;
};

/* All of these fail only when memory runs out. */
bool result_start(struct result_builder *builder);
bool result_add_frames(struct result_builder *builder, size_t request, const struct answer *answer);
bool result_add_error(struct result_builder *builder, size_t request, const struct error *error);

/* Give `request` the frames or the error of `twin`, which was the last to be added. */
bool result_repeat(struct result_builder *builder, size_t request, size_t twin);
bool result_finish(struct result_builder *builder, struct symlite_result **ret);
void result_builder_clear(struct result_builder *builder);
