#include "schema/blocks/code_block.h"

struct code_block {
    uint64_t length;
    uint32_t row_count;
    const struct block_part *parts;
    const struct stack_link *links;
    struct block_row rows[];
};

static void *append(void *at, const void *items, size_t size)
{
    return size ? mempcpy(at, items, size) : at;
}

enum fault code_builder_finish(const struct code_builder *builder, void **ret, size_t *ret_size)
{
    size_t rows = builder->rows.count * sizeof(struct block_row);
    size_t parts = builder->parts.count * sizeof(struct block_part);
    size_t links = builder->links.count * sizeof(struct stack_link);
    size_t padding = rows % _Alignof(struct block_part);
    size_t size = sizeof(struct code_block) + rows + padding + parts + links;
    struct code_block *block = malloc(size);
    if (!block)
        return FAULT_NOMEM;
    block->length = builder->length;
    block->row_count = (uint32_t)builder->rows.count;
    void *at = (char *)append(block->rows, builder->rows.items, rows) + padding;
    block->parts = at;
    at = append(at, builder->parts.items, parts);
    block->links = at;
    append(at, builder->links.items, links);
    *ret = block;
    *ret_size = size;
    return FAULT_NONE;
}

void code_builder_clear(struct code_builder *builder)
{
    free(builder->rows.items);
    free(builder->parts.items);
    free(builder->links.items);
    *builder = (struct code_builder){0};
}

uint32_t code_block_seek(const struct code_block *block, uint64_t offset)
{
    if (offset >= block->length)
        return block->row_count;
    uint32_t row = 0;
    for (uint32_t count = block->row_count, half; count > 1; count -= half) {
        half = count / 2;
        row += block->rows[row + half].offset <= offset ? half : 0;
    }
    return row;
}

bool code_block_row(const struct code_block *block, uint32_t number, struct code_span *ret_span,
                    struct code_stack *ret)
{
    if (number >= block->row_count) {
        *ret_span = (struct code_span){block->length, UINT64_MAX};
        return false;
    }
    const struct block_row *row = &block->rows[number];
    *ret_span = (struct code_span){
        row->offset, (number + 1 < block->row_count ? row[1].offset : block->length) - 1};
    struct stack_link link = row->top;
    if (link.below == IN_GAP)
        return false;

    uint32_t depth = 0;
    for (; !(link.below & IN_PART); link = block->links[link.below])
        ret->sites[depth++] = link.site;
    ret->sites[depth++] = link.site;
    const struct block_part *part = &block->parts[link.below & ~IN_PART];
    ret->depth = depth;
    ret->function = part->function;
    ret->function_offset = row->offset - part->start;
    return true;
}
