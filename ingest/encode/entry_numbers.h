/* The numbers under which entries are stored. Those that the base has keep theirs, so that what
 * refers to them stays the same; new ones take the free slots of their neighbours' blocks. */
#pragma once

#include "ingest/encode/contents.h"
#include "schema/archive/layer_reader.h"

/* The entries of one block, by rank. */
struct entry_range {
    size_t first, count;
};

/* Zero it. */
struct entry_blocks {
    VEC(struct entry_range) ranges; /* by the block's number */
    VEC(uint32_t) by_name;          /* the blocks' numbers */
    uint32_t *base_ranks;           /* by the base's numbers: the same entry's rank plus 1, or 0 */
    size_t base_rank_count;
    size_t kept; /* entries that have the base's numbers */
};

/* Set each entry's number. `base` may be NULL. For functions, `files` is what the files gave. */
bool entries_number(struct entry_list entries, enum block_kind kind, struct layer_reader *base,
                    const struct entry_blocks *files, struct entry_blocks *ret,
                    struct error *error);
void entry_blocks_clear(struct entry_blocks *blocks);

/* Whether the base's numbers are worth keeping: they serve many entries, and leave few holes. */
bool entry_blocks_fit(const struct entry_blocks *blocks, size_t entry_count);
