/* Posting blocks are a layer's indexes: under each key, a rising list of block numbers. They are
 * sorted by key, the directory lists each under its first, and no key is in two.
 *
 *   key                         lists
 *   0 << 32 | function number   the code blocks in which it has code, inlined or not
 *   1 << 32 | file number       the code blocks in which an innermost frame is in that file
 *   2 << 32 | name_key()        the function blocks with a mangled name that has this key
 *
 *   column    per    holds
 *   0 counts  block  varints: keys, items
 *   1 key     key    varint: the difference from the key before, at first from 0
 *   2 length  key    varint: its items, less one
 *   3 first   key    zigzag difference between its first item and that of the key before
 *   4 step    item   varint: the difference from the item before, less one; not for the first */
#pragma once

#include "schema/block.h"

enum { POSTINGS_PER_BLOCK = 8192 }; /* items; a block ends with the key that reaches this */

enum posting_space { POSTING_FUNCTION, POSTING_FILE, POSTING_NAME };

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
