/* From a layer's contents to its stored blocks. */
#pragma once

#include "ingest/encode/contents.h"
#include "ingest/job.h"

struct encoded_layer {
    struct buffer *blocks; /* the directory, then the blocks that it lists */
    size_t block_count;
    size_t function_count; /* for the summary */
    int64_t base; /* the first block of the most similar layer in the job's archive, or 0 */
};

/* The blocks depend on the contents and the base alone, not on the number of threads. Clear the
 * zeroed `ret` even after a failure. */
bool layer_encode(const struct job *job, struct layer_contents *contents, struct encoded_layer *ret,
                  struct error *error);
void encoded_layer_clear(struct encoded_layer *layer);
