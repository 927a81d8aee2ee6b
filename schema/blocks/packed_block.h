/* The envelope of a layer's code, function and file blocks in format 2: a table of pieces, their
 * bits, and a checksum. A lookup decodes one piece, from the stored bytes. docs/format-packed.md
 * specifies it. */
#pragma once

#include "schema/base/vec.h"
#include "schema/blocks/codebook.h"

enum { PACKED_CHECKSUM_SIZE = 4 };

struct piece_start {
    uint32_t first; /* its address from the block's start, or the position of its first entry */
    uint32_t bit;
};

struct packed_block {
    struct bytes bytes;
    uint64_t extent; /* the bytes of code that it covers, or its entries */
    /* Of a block with entries. An unused slot has the position PACKED_SLOTS. */
    const uint8_t *slot_at, *position_of;
    uint32_t piece_count;
    struct piece_start pieces[]; /* and one more, with the last one's end in `bit` */
};

/* Whether the bytes end with their own checksum. */
bool packed_block_is_sound(struct bytes stored);

/* Read the table of a sound block, and copy all into one allocation. */
enum fault packed_block_open(const struct codebook *book, struct bytes stored, bool has_entries,
                             struct packed_block **ret, size_t *ret_size);

/* The piece that has an offset or a position, which is below the extent. */
static inline uint32_t packed_block_piece(const struct packed_block *block, uint64_t wanted)
{
    uint32_t piece = 0;
    for (uint32_t count = block->piece_count, half; count > 1; count -= half) {
        half = count / 2;
        piece += block->pieces[piece + half].first <= wanted ? half : 0;
    }
    return piece;
}

static inline uint64_t piece_extent(const struct packed_block *block, uint32_t piece)
{
    uint64_t end = piece + 1 < block->piece_count ? block->pieces[piece + 1].first : block->extent;
    return end - block->pieces[piece].first;
}

static inline struct bit_reader piece_reader(const struct packed_block *block, uint32_t piece)
{
    enum { LINE_BITS = 512, AHEAD = 5 * LINE_BITS };
    uint32_t start = block->pieces[piece].bit,
             end = MIN(block->pieces[piece + 1].bit, start + AHEAD);
    for (uint32_t bit = start + LINE_BITS; bit < end + LINE_BITS; bit += LINE_BITS)
        __builtin_prefetch(block->bytes.data + MIN(bit, end) / 8);
    return (struct bit_reader){block->bytes.data, block->bytes.size, block->pieces[piece].bit};
}
