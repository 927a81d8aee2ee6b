#include "schema/blocks/symbol_block.h"

#include <stdlib.h>

enum { COUNT, ADDRESS, SIZE, KIND, NAME, COLUMNS };
enum { LATER_KINDS = 0xf0 }; /* a symbol with any of these bits is passed over */

enum fault symbol_block_encode(struct packer *packer, const struct stored_symbol *symbols,
                               size_t count, struct buffer *ret)
{
    struct buffer *columns = packer->columns;
    struct stored_symbol last = {0};
    put_varint(&columns[COUNT], count);
    for (size_t i = 0; i < count; last = symbols[i++]) {
        const struct stored_symbol *symbol = &symbols[i];
        uint64_t distance = symbol->address - last.address;
        if (distance >= last.size && distance - last.size <= INT64_MAX) {
            put_varint(&columns[ADDRESS], (distance - last.size) << 1);
        } else {
            put_varint(&columns[ADDRESS], 1);
            put_varint(&columns[ADDRESS], distance);
        }
        put_varint(&columns[SIZE], symbol->size);
        put_u8(&columns[KIND], (uint8_t)(symbol->kind | symbol->binding << 2));
        put_varint(&columns[NAME], zigzag(symbol->name - last.name));
    }
    return packer_finish(packer, COLUMNS, ret);
}

enum fault symbol_block_decode(struct reader *columns, void **ret, size_t *ret_size)
{
    uint64_t count = read_varint(&columns[COUNT]);
    if (count > SYMBOL_BLOCK_MAX)
        return FAULT_CORRUPT;

    size_t size = sizeof(struct symbol_block) + count * sizeof(struct stored_symbol);
    struct symbol_block *block = malloc(size);
    if (!block)
        return FAULT_NOMEM;
    block->count = 0;
    struct stored_symbol symbol = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t step = read_varint(&columns[ADDRESS]);
        symbol.address += step & 1 ? read_varint(&columns[ADDRESS]) : symbol.size + (step >> 1);
        symbol.size = read_varint(&columns[SIZE]);
        uint8_t kind = read_u8(&columns[KIND]);
        symbol.kind = kind & 3;
        symbol.binding = kind >> 2 & 3;
        symbol.name += unzigzag(read_varint(&columns[NAME]));
        if (!(kind & LATER_KINDS))
            block->symbols[block->count++] = symbol;
    }
    if (!columns_consumed(columns, COLUMNS)) {
        free(block);
        return FAULT_CORRUPT;
    }
    block->has_later_kinds = block->count < count;
    *ret = block;
    *ret_size = size;
    return FAULT_NONE;
}
