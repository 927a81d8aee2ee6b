/* The order in which a layer's blocks become rows. SQLite fills a leaf page with successive rows
 * until the next does not fit, which in the order of their numbers wastes a third of each page. */
#pragma once

#include "schema/blocks/directory.h"

/* Give each entry its row. `blocks` has one for each, in their order. */
void row_order_choose(struct block_entry *entries, const struct buffer *blocks, uint32_t count);
