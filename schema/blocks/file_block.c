#include "schema/blocks/file_block.h"

#include <stdlib.h>

enum { COUNT, PATH, PATH_REST, COLUMNS };

enum fault file_block_encode(struct packer *packer, const struct bytes *paths, size_t count,
                             struct buffer *ret)
{
    put_varint(&packer->columns[COUNT], count);
    for (size_t i = 0; i < count; i++)
        put_front_coded(&packer->columns[PATH], i ? paths[i - 1] : (struct bytes){0}, paths[i]);
    return packer_finish(packer, COLUMNS, ret);
}

enum fault file_block_decode(struct reader *columns, void **ret, size_t *ret_size)
{
    uint64_t count = read_varint(&columns[COUNT]);
    size_t text_size;
    if (count > FILES_PER_BLOCK || !front_coded_measure(&columns[PATH], count, &text_size))
        return FAULT_CORRUPT;

    size_t size = sizeof(struct file_block) + count * sizeof(struct bytes) + text_size;
    struct file_block *block = malloc(size);
    if (!block)
        return FAULT_NOMEM;
    block->count = count;
    char *text = (char *)(block->paths + count);
    const char *previous = "";
    for (size_t i = 0; i < count; i++) {
        block->paths[i].data = (const uint8_t *)text;
        block->paths[i].size = read_front_coded(&columns[PATH], previous, text);
        previous = text;
        text += block->paths[i].size + 1;
    }
    *ret = block;
    *ret_size = size;
    return FAULT_NONE;
}
