/* Ingests a whole set, on all cores whether its files are few and large or many and small. */
#pragma once

#include "ingest/ingest.h"
#include "ingest/inputs/set.h"

/* Called once for each input that counts, one call at a time. `failure` is NULL if all went well.
 */
typedef void input_done(void *context, const struct input *input,
                        const struct ingest_result *result, const struct error *failure);

/* The options' progress callback is not used; the set's is. False when memory runs out. */
bool input_set_ingest(struct input_set *set, struct ingest_target *target,
                      const struct ingest_options *options, input_done *done);
