/* File blocks hold the paths of source files, sorted, FILES_PER_BLOCK to a block. File number n
 * is path n - 1. docs/format-blocks.md specifies their columns. */
#pragma once

#include "schema/blocks/block.h"

enum { FILES_PER_BLOCK = 256 };

struct file_block {
    size_t count;
    struct bytes paths[]; /* NUL-terminated */
};

enum fault file_block_encode(struct packer *packer, const struct bytes *paths, size_t count,
                             struct buffer *ret);
enum fault file_block_decode(struct reader *columns, void **ret, size_t *ret_size);
