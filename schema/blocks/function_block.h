/* Function blocks hold an entry for every name of a layer, and for each its sites: the lines that
 * have code. File blocks hold entries too, which are only paths. This is their decoded form, in any
 * format.
 *
 * Entries are sorted by name, so the blocks are their own name index. A function's sites are stored
 * once, however often it was inlined. File n is entry n - 1; file 0 is unknown, as are line 0,
 * column 0 and the empty name. */
#pragma once

#include <stdlib.h>

#include "schema/blocks/block.h"

/* A lookup decodes and caches a function's sites in groups of this many. */
enum { SITE_GROUP = 32 };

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
    uint32_t number;
};

static inline struct bytes function_name(const struct function *function)
{
    return (struct bytes){(const uint8_t *)function->name, function->name_size};
}

struct function_block {
    size_t count;
    uint8_t positions[MAX_SLOTS]; /* by the low bits of a number */
    struct function functions[];
};

/* NULL if the block has no such entry. */
static inline const struct function *function_block_find(const struct function_block *block,
                                                         uint32_t number)
{
    size_t position = block->positions[number % MAX_SLOTS];
    bool is_there = position < block->count && block->functions[position].number == number;
    return is_there ? &block->functions[position] : NULL;
}

/* For decoders: one allocation for the entries, and then `extra` bytes. Set each entry's number
 * with function_block_number(). NULL when memory runs out. */
static inline struct function_block *function_block_create(size_t count, size_t extra,
                                                           size_t *ret_size)
{
    *ret_size = sizeof(struct function_block) + count * sizeof(struct function) + extra;
    struct function_block *block = malloc(*ret_size);
    if (block)
        *block = (struct function_block){.count = count};
    return block;
}

static inline void function_block_number(struct function_block *block, size_t position,
                                         uint32_t number)
{
    block->functions[position].number = number;
    block->positions[number % MAX_SLOTS] = (uint8_t)position;
}
