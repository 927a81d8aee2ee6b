#include "schema/blocks/code_block.h"

#include <assert.h>

#include "schema/base/vec.h"

enum { COUNTS, LENGTH, OP, EXTRA, STEP, SITE, PART, OFFSET, COLUMNS };
enum { MANY_POPS = 14, NEW_PART = 15, MANY_PUSHES = 15 };

static void put_op(struct code_writer *writer, uint64_t length, bool first, uint32_t pops,
                   uint32_t pushes)
{
    struct buffer *columns = writer->packer->columns;
    uint32_t high = first ? NEW_PART : MIN(pops, MANY_POPS);
    put_varint(&columns[LENGTH], length);
    put_u8(&columns[OP], (uint8_t)(high << 4 | MIN(pushes, MANY_PUSHES)));
    if (high == MANY_POPS)
        put_varint(&columns[EXTRA], pops - MANY_POPS);
    if (pushes >= MANY_PUSHES)
        put_varint(&columns[EXTRA], pushes - MANY_PUSHES);
    writer->rows++;
    writer->pushes += pushes;
}

void code_writer_gap(struct code_writer *writer, uint64_t length)
{
    put_varint(&writer->packer->columns[PART], 0);
    put_op(writer, length, true, 0, 0);
    writer->parts++;
}

void code_writer_part(struct code_writer *writer, uint32_t function, uint64_t offset)
{
    put_varint(&writer->packer->columns[PART], 1 + (uint64_t)zigzag(function - writer->function));
    put_varint(&writer->packer->columns[OFFSET], offset);
    writer->function = function;
    writer->depth = 0;
    writer->parts++;
}

void code_writer_row(struct code_writer *writer, uint64_t length, const uint32_t *sites,
                     uint32_t depth)
{
    assert(depth >= 1 && depth <= INLINE_MAX_DEPTH);
    struct buffer *columns = writer->packer->columns;
    uint32_t level = 0;
    if (writer->depth) {
        while (level + 1 < MIN(depth, writer->depth) && sites[level] == writer->stack[level])
            level++;
        put_op(writer, length, false, writer->depth - level - 1, depth - level - 1);
        put_varint(&columns[STEP], zigzag(sites[level] - writer->stack[level]));
        writer->stack[level] = sites[level];
        level++;
    } else {
        put_op(writer, length, true, 0, depth - 1);
    }
    for (; level < depth; level++) {
        put_varint(&columns[SITE], sites[level]);
        writer->stack[level] = sites[level];
    }
    writer->depth = depth;
}

enum fault code_writer_finish(struct code_writer *writer, struct buffer *ret)
{
    struct buffer *counts = &writer->packer->columns[COUNTS];
    put_varint(counts, writer->rows);
    put_varint(counts, writer->parts);
    put_varint(counts, writer->pushes);
    return packer_finish(writer->packer, COLUMNS, ret);
}

/* A stack is a linked list from its top. `below` is a link's index, or IN_PART | a part's. */
#define IN_PART 0x80000000U
#define IN_GAP UINT32_MAX

struct link {
    uint32_t site, below;
};

struct row {
    uint32_t offset;
    struct link top;
};

struct part {
    uint64_t start; /* of the function, from the block's start, modulo 2^64 */
    uint32_t function;
};

struct code_block {
    uint64_t length;
    uint32_t row_count, bucket_shift;
    struct part *parts;
    struct row *rows;
    struct link *links;
    uint16_t buckets[CODE_BUCKETS + 1]; /* the row that covers the bucket's first byte */
};

struct decoder {
    struct reader *columns;
    struct code_block *block;
    uint32_t parts, max_parts, links, max_links;
    uint32_t function, depth;
    struct link top;
};

static bool decode_part(struct decoder *decoder)
{
    if (decoder->parts == decoder->max_parts)
        return false;
    uint32_t index = decoder->parts++;
    uint64_t change = read_varint(&decoder->columns[PART]);
    decoder->depth = change != 0;
    decoder->top = (struct link){0, IN_GAP};
    if (change) {
        decoder->function += unzigzag(change - 1);
        uint64_t start = decoder->block->length - read_varint(&decoder->columns[OFFSET]);
        decoder->block->parts[index] = (struct part){start, decoder->function};
        decoder->top.site = (uint32_t)read_varint(&decoder->columns[SITE]);
        decoder->top.below = IN_PART | index;
    }
    return true;
}

/* Apply one row's change to the stack. */
static bool decode_op(struct decoder *decoder)
{
    struct reader *columns = decoder->columns;
    struct link *links = decoder->block->links;
    uint8_t op = read_u8(&columns[OP]);
    uint64_t pops = op >> 4, pushes = op & 15;
    if (pops == NEW_PART) {
        if (!decode_part(decoder))
            return false;
    } else {
        if (pops == MANY_POPS)
            pops += (uint32_t)read_varint(&columns[EXTRA]);
        if (pops >= decoder->depth)
            return false;
        for (decoder->depth -= (uint32_t)pops; pops; pops--)
            decoder->top = links[decoder->top.below];
        decoder->top.site += unzigzag(read_varint(&columns[STEP]));
    }
    if (!pushes)
        return true;
    if (pushes == MANY_PUSHES)
        pushes += (uint32_t)read_varint(&columns[EXTRA]);
    if (!decoder->depth || pushes > INLINE_MAX_DEPTH - decoder->depth ||
        pushes > decoder->max_links - decoder->links)
        return false;
    for (decoder->depth += (uint32_t)pushes; pushes; pushes--) {
        links[decoder->links] = decoder->top;
        decoder->top = (struct link){(uint32_t)read_varint(&columns[SITE]), decoder->links++};
    }
    return true;
}

static bool decode_rows(struct decoder *decoder)
{
    struct code_block *block = decoder->block;
    for (uint32_t i = 0; i < block->row_count; i++) {
        uint64_t length = read_varint(&decoder->columns[LENGTH]);
        if (!length || block->length > UINT32_MAX || length > UINT64_MAX - block->length ||
            !decode_op(decoder))
            return false;
        block->rows[i] = (struct row){(uint32_t)block->length, decoder->top};
        block->length += length;
    }
    return columns_consumed(decoder->columns, COLUMNS);
}

static void fill_buckets(struct code_block *block)
{
    uint32_t last = block->row_count - 1, row = 0;
    while (block->rows[last].offset >> block->bucket_shift >= CODE_BUCKETS)
        block->bucket_shift++;
    for (uint64_t bucket = 0; bucket <= CODE_BUCKETS; bucket++) {
        while (row < last && block->rows[row + 1].offset <= bucket << block->bucket_shift)
            row++;
        block->buckets[bucket] = (uint16_t)row;
    }
}

enum fault code_block_decode(struct reader *columns, void **ret, size_t *ret_size)
{
    uint64_t rows = read_varint(&columns[COUNTS]), parts = read_varint(&columns[COUNTS]);
    uint64_t links = read_varint(&columns[COUNTS]);
    if (!rows || rows > CODE_BLOCK_MAX_ROWS || parts > rows || links > reader_left(&columns[SITE]))
        return FAULT_CORRUPT;

    size_t size = sizeof(struct code_block) + parts * sizeof(struct part) +
                  rows * sizeof(struct row) + links * sizeof(struct link);
    struct code_block *block = malloc(size);
    if (!block)
        return FAULT_NOMEM;
    *block = (struct code_block){.row_count = (uint32_t)rows, .parts = (struct part *)(block + 1)};
    block->rows = (struct row *)(block->parts + parts);
    block->links = (struct link *)(block->rows + rows);

    struct decoder decoder = {columns, block, .max_parts = (uint32_t)parts,
                              .max_links = (uint32_t)links};
    if (!decode_rows(&decoder)) {
        free(block);
        return FAULT_CORRUPT;
    }
    fill_buckets(block);
    *ret = block;
    *ret_size = size;
    return FAULT_NONE;
}

static inline const struct row *find_row(const struct code_block *block, uint64_t offset)
{
    uint64_t bucket = MIN(offset >> block->bucket_shift, CODE_BUCKETS - 1);
    const struct row *row = &block->rows[block->buckets[bucket]];
    uint32_t count = 1U + block->buckets[bucket + 1] - block->buckets[bucket];
    for (uint32_t half; count > 1; count -= half) {
        half = count / 2;
        row += row[half].offset <= offset ? half : 0;
    }
    return row;
}

static inline bool read_stack(const struct code_block *block, const struct row *row,
                              uint64_t offset, struct code_stack *ret)
{
    struct link link = row->top;
    if (link.below == IN_GAP)
        return false;

    uint32_t depth = 0;
    for (; !(link.below & IN_PART); link = block->links[link.below])
        ret->sites[depth++] = link.site;
    ret->sites[depth++] = link.site;
    const struct part *part = &block->parts[link.below & ~IN_PART];
    ret->depth = depth;
    ret->function = part->function;
    ret->function_offset = offset - part->start;
    return true;
}

bool code_block_find(const struct code_block *block, uint64_t offset, struct code_stack *ret)
{
    return offset < block->length && read_stack(block, find_row(block, offset), offset, ret);
}

uint32_t code_block_seek(const struct code_block *block, uint64_t offset)
{
    return offset < block->length ? (uint32_t)(find_row(block, offset) - block->rows)
                                  : block->row_count;
}

bool code_block_row(const struct code_block *block, uint32_t number, struct code_span *ret_span,
                    struct code_stack *ret)
{
    if (number >= block->row_count) {
        *ret_span = (struct code_span){block->length, UINT64_MAX};
        return false;
    }
    const struct row *row = &block->rows[number];
    *ret_span = (struct code_span){
        row->offset, (number + 1 < block->row_count ? row[1].offset : block->length) - 1};
    return read_stack(block, row, row->offset, ret);
}
