/* What has been worked out about large files, kept beside the cache so that the next start need not
 * hash them again. It is a table of fixed size, in which any hint may be lost at any time. */
#pragma once

#include "schema/base/build_id.h"

/* `question` holds everything that the answer depends on. False if there is no hint. */
bool cache_hint_get(struct bytes question, struct build_id *ret);

/* A long id is not kept. */
void cache_hint_put(struct bytes question, const struct build_id *answer);
