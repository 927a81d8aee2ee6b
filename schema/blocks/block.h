/* The envelope of every block that is not packed (packed_block.h): one zstd frame, with content
 * size and checksum, that holds numbered columns. A column that a reader does not know is ignored,
 * and one that is absent reads as empty. docs/format-blocks.md specifies it, and the columns of
 * each kind of block. */
#pragma once

#include <zstd.h>

#include "schema/base/bytes.h"
#include "schema/base/error.h"

enum {
    BLOCK_MAX_SIZE = 32 << 20, /* inflated */
    BLOCK_MAX_COLUMNS = 16,
    TEXT_MAX_SIZE = 65535,   /* of a name or path; the ingester cuts longer ones */
    INLINE_MAX_DEPTH = 1024, /* frames at one address */
};

/* An entry's number is that of its function or file block, shifted, and then its slot there. */
enum {
    MAX_SLOT_BITS = 8, /* in format 1 */
    MAX_SLOTS = 1 << MAX_SLOT_BITS,
    PACKED_SLOT_BITS = 7,
    PACKED_SLOTS = 1 << PACKED_SLOT_BITS,
};

/* Writes one block after another, reusing its memory. A zeroed one is ready. */
struct packer {
    ZSTD_CCtx *zstd;
    struct buffer columns[BLOCK_MAX_COLUMNS];
    struct buffer scratch;
};

/* Compress the first `count` columns into *ret, whose data the caller frees, and empty them.
 * FAULT_INVALID means that they exceed BLOCK_MAX_SIZE. */
enum fault packer_finish(struct packer *packer, size_t count, struct buffer *ret);
void packer_clear(struct packer *packer);

/* Reads one block after another. A zeroed one is ready. */
struct unpacker {
    ZSTD_DCtx *zstd;
    struct reader columns[BLOCK_MAX_COLUMNS]; /* valid until the next block */
    struct buffer scratch;
};

enum fault unpacker_open(struct unpacker *unpacker, struct bytes stored);
void unpacker_clear(struct unpacker *unpacker);

/* True if the first `count` columns were read to their ends and no further. */
bool columns_consumed(const struct reader *columns, size_t count);

/* Whether any column after the first `count` has something left. */
bool columns_follow(const struct reader *columns, size_t count);

/* The frame's own checksum. The directory repeats it, which ties a block to its place. */
uint32_t block_checksum(struct bytes stored);
