/* The stored layer that a new one resembles most. The new one is written in its codes and with its
 * numbers and cuts, so that the archive can keep it as a small difference. It still stands alone,
 * and no answer depends on which base it had. */
#pragma once

#include "ingest/encode/contents.h"
#include "ingest/job.h"
#include "schema/archive/layer_reader.h"

/* Zero it. */
struct base {
    bool was_found;
    int64_t first_block; /* of the layer that was chosen, even if it proved damaged; or 0 */
    struct build_id id;
    struct buffer *blocks; /* copies of those that are needed */
    size_t block_count;
    struct layer_reader reader;
};

/* False if the layer is too small to gain from a base. */
bool contents_likeness(const struct layer_contents *contents, uint32_t ret[LIKENESS_SIZE]);

/* Look in the job's archive, if it has one. The archive is not locked afterwards. */
bool base_find(const struct job *job, const uint32_t likeness[LIKENESS_SIZE], struct base *ret,
               struct error *error);
void base_clear(struct base *base);
