/* Posting blocks are a layer's indexes: from a function or a file to code blocks, and from the key
 * of a plain name (name_key.h) to function blocks. Under each key is a rising list of block
 * numbers. docs/format-blocks.md specifies their columns. */
#pragma once

#include "schema/blocks/block.h"

enum { POSTING_BLOCK_MAX_KEYS = 16384 };

enum posting_space { POSTING_FUNCTION, POSTING_FILE, POSTING_NAME, POSTING_SPACES };

static inline uint64_t posting_key(enum posting_space space, uint32_t value)
{
    return (uint64_t)space << 32 | value;
}

/* A key and one of its items in one word, which sorts by both. */
enum { POSTING_ITEM_BITS = 28 };

static inline uint64_t posting_pair(enum posting_space space, uint32_t value, uint32_t item)
{
    return posting_key(space, value) << POSTING_ITEM_BITS | item;
}

struct posting {
    uint64_t key;
    uint32_t first, count; /* in the block's items */
};

struct posting_block {
    size_t count;
    uint32_t *items;
    struct posting postings[];
};

/* The pairs are sorted and distinct. */
enum fault posting_block_encode(struct packer *packer, const uint64_t *pairs, size_t count,
                                struct buffer *ret);
enum fault posting_block_decode(struct reader *columns, void **ret, size_t *ret_size);
