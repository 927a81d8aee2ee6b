/* A block as a difference from another: edits of a packed block's bits, or for a zstd frame, one
 * that has the other's content as its prefix. docs/format.md specifies both. */
#pragma once

#include "schema/blocks/block.h"

/* A difference's first byte. */
enum difference_kind { DIFFERENCE_OF_BITS, DIFFERENCE_OF_FRAMES };

/* Memory that is reused from one block to the next. A zeroed one is ready. */
struct differ {
    struct unpacker base, block;
    struct packer packer;
    ZSTD_CCtx *zstd;
};

void differ_clear(struct differ *differ);

/* Each of these replaces the contents of `ret`. */

/* FAULT_CORRUPT means that one of the two fails its own checksum. */
enum fault difference_make(struct differ *differ, enum difference_kind kind, struct bytes base,
                           struct bytes block, struct buffer *ret);

/* The block must still be checked. If it is a frame, it is a loose one: not compressed. */
enum fault difference_apply(struct differ *differ, struct bytes base, struct bytes difference,
                            struct buffer *ret);

bool frame_is_loose(struct bytes frame);

/* Compress a loose frame as its encoder did. */
enum fault frame_tighten(struct differ *differ, struct bytes frame, struct buffer *ret);

/* Whether two blocks pass their own checksums and have the same content. */
bool blocks_are_equal(struct differ *differ, enum difference_kind kind, struct bytes a,
                      struct bytes b);
