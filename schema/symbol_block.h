/* Symbol blocks hold the function and data symbols, sorted by address.
 *
 *   column     per     holds
 *   0 count    block   varint
 *   1 address  symbol  varint: twice the distance from the end of the symbol before (at first from
 *                      0), where it starts at or after that end and less than 2^63 beyond it;
 *                      else 1, and then a varint: the distance from that symbol's start
 *   2 size     symbol  varint; 0 where the binary gives none
 *   3 kind     symbol  byte: enum symbol_kind | enum symbol_binding << 2
 *   4 name     symbol  zigzag difference between its entry in the function blocks and the last */
#pragma once

#include "schema/block.h"

enum { SYMBOLS_PER_BLOCK = 2048 };

enum symbol_kind {
    SYMBOL_STUB, /* in the PLT */
    SYMBOL_FUNCTION,
    SYMBOL_LABEL, /* in code, of no stated type */
    SYMBOL_DATA,
};
enum symbol_binding { BINDING_GLOBAL, BINDING_WEAK, BINDING_LOCAL };

struct stored_symbol {
    uint64_t address, size;
    uint32_t name;
    uint8_t kind, binding;
};

struct symbol_block {
    size_t count;
    struct stored_symbol symbols[];
};

enum fault symbol_block_encode(struct packer *packer, const struct stored_symbol *symbols,
                               size_t count, struct buffer *ret);
enum fault symbol_block_decode(struct reader *columns, void **ret, size_t *ret_size);
