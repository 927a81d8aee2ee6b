/* Symbol blocks hold the function and data symbols, sorted by address. Their names are entries of
 * the function blocks. docs/format-blocks.md specifies their columns. */
#pragma once

#include "schema/blocks/block.h"

enum { SYMBOL_BLOCK_MAX = 4096 };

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
    bool has_later_kinds; /* which are left out */
    struct stored_symbol symbols[];
};

enum fault symbol_block_encode(struct packer *packer, const struct stored_symbol *symbols,
                               size_t count, struct buffer *ret);
enum fault symbol_block_decode(struct reader *columns, void **ret, size_t *ret_size);
