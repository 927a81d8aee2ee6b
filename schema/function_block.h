/* Function blocks hold every name of a layer, and for each the places in its source that have code.
 *
 * Entries are sorted by name, so the blocks are their own name index, and numbered from 0;
 * block n holds the FUNCTIONS_PER_BLOCK entries from n * FUNCTIONS_PER_BLOCK on. A function's sites
 * are stored once, however often it was inlined. Files are numbered from 1; 0 is unknown, as are
 * line 0, column 0 and the empty name.
 *
 *   column       per      holds
 *   0 counts     block    varints: entries, sites, symbol references
 *   1, 2 name    entry    front-coded (block.h)
 *   3 decl file  entry    zigzag difference from the entry before
 *   4 decl line  entry    the same
 *   5 shape      entry    varint: sites << 2 | symbol references; 3 adds a varint from column 6
 *   6 symbols    ref      varint: a symbol block in which this name occurs
 *   7 head       site     varint: zigzag line difference << 3 | new file << 2 |
 *                         has a discriminator << 1 | is a call. An entry's first site differs from
 *                         its declaration, each other from the site before
 *   8 column     site     varint
 *   9 file       new file zigzag difference
 *   10 discriminator      varint
 *   11 callee    call     zigzag difference from the entry's last callee, or at first from itself
 *   12 callee    call     in place of 11 where the guess table has an entry: the difference from it
 *
 * The guess table lets the instances of a template share their callees' whereabouts. It has
 * CALLEE_GUESSES slots, empty at the block's start. A call's slot is
 * (file * 31 + line) * 31 + column, modulo that size, and takes the callee afterwards. */
#pragma once

#include "schema/block.h"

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
