/* Function blocks hold every name of a layer, and for each its sites: the lines that have code.
 * docs/format-blocks.md specifies their columns.
 *
 * Entries are sorted by name, so the blocks are their own name index. A function's sites are stored
 * once, however often it was inlined. Files are numbered from 1; 0 is unknown, as are line 0,
 * column 0 and the empty name. */
#pragma once

#include "schema/blocks/block.h"

enum { FUNCTIONS_PER_BLOCK = 256, CALLEE_GUESSES = 4096 };

#define NO_CALLEE UINT32_MAX

struct site {
    uint32_t file, line, column, discriminator;
    uint32_t callee; /* the function that was inlined here, or NO_CALLEE */
};

struct function {
    const char *name; /* NUL-terminated once decoded */
    const struct site *sites;
    const uint32_t *symbol_blocks;
    uint32_t name_size, site_count, symbol_block_count;
    uint32_t decl_file, decl_line;
};

static inline struct bytes function_name(const struct function *function)
{
    return (struct bytes){(const uint8_t *)function->name, function->name_size};
}

struct function_block {
    size_t count;
    struct function functions[];
};

/* `number` is the block's, among the function blocks. */
enum fault function_block_encode(struct packer *packer, uint32_t number,
                                 const struct function *functions, size_t count,
                                 struct buffer *ret);
enum fault function_block_decode(struct reader *columns, uint32_t number, void **ret,
                                 size_t *ret_size);
