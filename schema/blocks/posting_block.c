#include "schema/blocks/posting_block.h"

#include <stdlib.h>

enum { COUNTS, KEY, LENGTH, FIRST, STEP, COLUMNS };

enum fault posting_block_encode(struct packer *packer, const uint64_t *pairs, size_t count,
                                struct buffer *ret)
{
    struct buffer *columns = packer->columns;
    uint64_t keys = 0, last_key = 0;
    uint32_t last_first = 0;
    for (size_t i = 0, end; i < count; i = end, keys++) {
        uint64_t key = pairs[i] >> POSTING_ITEM_BITS;
        uint32_t first = (uint32_t)(pairs[i] - (key << POSTING_ITEM_BITS));
        for (end = i + 1; end < count && pairs[end] >> POSTING_ITEM_BITS == key; end++)
            put_varint(&columns[STEP], pairs[end] - pairs[end - 1] - 1);
        put_varint(&columns[KEY], key - last_key);
        put_varint(&columns[LENGTH], end - i - 1);
        put_varint(&columns[FIRST], zigzag(first - last_first));
        last_key = key;
        last_first = first;
    }
    put_varint(&columns[COUNTS], keys);
    put_varint(&columns[COUNTS], count);
    return packer_finish(packer, COLUMNS, ret);
}

static bool decode_postings(struct reader *columns, struct posting_block *block, uint64_t items)
{
    uint64_t key = 0;
    uint32_t first = 0, used = 0;
    for (size_t i = 0; i < block->count; i++) {
        uint64_t more = read_varint(&columns[LENGTH]);
        if (more >= items - used || __builtin_add_overflow(key, read_varint(&columns[KEY]), &key))
            return false;
        block->postings[i] = (struct posting){key, used, (uint32_t)more + 1};
        first += unzigzag(read_varint(&columns[FIRST]));
        for (block->items[used++] = first; more; more--, used++)
            block->items[used] = block->items[used - 1] + 1 + (uint32_t)read_varint(&columns[STEP]);
    }
    return used == items && columns_consumed(columns, COLUMNS);
}

enum fault posting_block_decode(struct reader *columns, void **ret, size_t *ret_size)
{
    uint64_t count = read_varint(&columns[COUNTS]), items = read_varint(&columns[COUNTS]);
    if (count > POSTING_BLOCK_MAX_KEYS || items > count + reader_left(&columns[STEP]))
        return FAULT_CORRUPT;
    size_t size =
        sizeof(struct posting_block) + count * sizeof(struct posting) + items * sizeof(uint32_t);
    struct posting_block *block = malloc(size);
    if (!block)
        return FAULT_NOMEM;
    block->count = count;
    block->items = (uint32_t *)(block->postings + count);
    if (!decode_postings(columns, block, items)) {
        free(block);
        return FAULT_CORRUPT;
    }
    *ret = block;
    *ret_size = size;
    return FAULT_NONE;
}
