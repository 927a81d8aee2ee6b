#include "schema/blocks/code_columns.h"

enum { COUNTS, LENGTH, OP, EXTRA, STEP, SITE, PART, OFFSET, COLUMNS };
enum { MANY_POPS = 14, NEW_PART = 15, MANY_PUSHES = 15 };

struct decoder {
    struct reader *columns;
    struct code_builder *builder;
    uint32_t function;
    struct stack_top top;
};

static enum fault decode_part(struct decoder *decoder)
{
    uint64_t change = read_varint(&decoder->columns[PART]);
    decoder->top = (struct stack_top){{0, IN_GAP}, 0};
    if (!change)
        return FAULT_NONE;
    decoder->function += unzigzag(change - 1);
    uint64_t offset = read_varint(&decoder->columns[OFFSET]);
    uint32_t site = (uint32_t)read_varint(&decoder->columns[SITE]);
    return stack_start(decoder->builder, &decoder->top, decoder->function, offset, site);
}

static enum fault decode_step(struct decoder *decoder, uint64_t pops)
{
    if (pops == MANY_POPS)
        pops += (uint32_t)read_varint(&decoder->columns[EXTRA]);
    enum fault fault = stack_pop(decoder->builder, &decoder->top, pops);
    decoder->top.link.site += unzigzag(read_varint(&decoder->columns[STEP]));
    return fault;
}

static enum fault decode_row(struct decoder *decoder)
{
    struct reader *columns = decoder->columns;
    uint8_t op = read_u8(&columns[OP]);
    uint64_t pushes = op & 15;
    enum fault fault = op >> 4 == NEW_PART ? decode_part(decoder) : decode_step(decoder, op >> 4);
    if (pushes == MANY_PUSHES)
        pushes += (uint32_t)read_varint(&columns[EXTRA]);
    if (!fault && pushes)
        fault = stack_reserve(decoder->builder, &decoder->top, pushes);
    if (fault)
        return fault;
    for (; pushes; pushes--)
        stack_push(decoder->builder, &decoder->top, (uint32_t)read_varint(&columns[SITE]));
    if (columns[SITE].failed)
        return FAULT_CORRUPT;
    return code_builder_add(decoder->builder, &decoder->top, read_varint(&columns[LENGTH]));
}

enum fault code_columns_decode(struct reader *columns, struct code_builder *builder, void **ret,
                               size_t *ret_size)
{
    uint64_t rows = read_varint(&columns[COUNTS]), parts = read_varint(&columns[COUNTS]);
    uint64_t links = read_varint(&columns[COUNTS]);
    struct decoder decoder = {columns, .builder = builder};
    code_builder_reset(builder);
    for (uint64_t i = 0; i < rows; i++) {
        enum fault fault = decode_row(&decoder);
        if (fault)
            return fault;
    }
    if (!rows || builder->parts.count > parts || builder->links.count > links ||
        !columns_consumed(columns, COLUMNS))
        return FAULT_CORRUPT;
    return code_builder_finish(builder, ret, ret_size);
}
