#include "schema/blocks/packed_code.h"

enum { HISTORY = 16 };

struct decoder {
    const struct codebook *book;
    struct code_builder *builder;
    struct bit_reader bits; /* while rows are repeated, it is at their source */
    size_t resume;          /* where the piece then goes on */
    uint64_t repeats;       /* the rows that are still to come from there */
    unsigned class;         /* of the row before */
    bool has_function;
    uint32_t function;
    uint32_t rows_in_part;
    struct stack_top top, *history;
};

static inline uint64_t next(struct decoder *decoder, unsigned code)
{
    return read_number(&decoder->bits, decoder->book, code);
}

static inline uint64_t level_count(struct decoder *decoder, unsigned count)
{
    return count == MANY_LEVELS ? count + (uint64_t)(uint32_t)next(decoder, CODE_MORE) : count;
}

static inline enum fault push_sites(struct decoder *decoder, uint64_t count)
{
    enum fault fault = stack_reserve(decoder->builder, &decoder->top, count);
    while (!fault && count--)
        stack_push(decoder->builder, &decoder->top, (uint32_t)next(decoder, site_code(count)));
    return fault;
}

/* A repeated part is of another function, which follows the repeat. Its source's is skipped. */
static inline void read_function(struct decoder *decoder)
{
    size_t source = 0;
    if (decoder->repeats) {
        next(decoder, CODE_FUNCTION + 1);
        source = decoder->bits.position;
        decoder->bits.position = decoder->resume;
    }
    uint64_t number = next(decoder, CODE_FUNCTION + (unsigned)decoder->has_function);
    decoder->function =
        decoder->has_function ? decoder->function + unzigzag(number) : (uint32_t)number;
    decoder->has_function = true;
    if (decoder->repeats) {
        decoder->resume = decoder->bits.position;
        decoder->bits.position = source;
    }
}

static inline enum fault decode_part(struct decoder *decoder, unsigned op)
{
    read_function(decoder);
    uint64_t offset = op == OP_PART ? next(decoder, CODE_OFFSET) : 0;
    uint64_t pushes = op == OP_PART ? next(decoder, CODE_MORE) : 0;
    uint32_t site = (uint32_t)next(decoder, CODE_SITE);
    decoder->rows_in_part = 0;
    enum fault fault =
        stack_start(decoder->builder, &decoder->top, decoder->function, offset, site);
    return fault || !pushes ? fault : push_sites(decoder, pushes);
}

static inline enum fault decode_change(struct decoder *decoder, unsigned op)
{
    uint64_t pops = level_count(decoder, (op - OP_CHANGE) / 8);
    uint64_t pushes = level_count(decoder, (op - OP_CHANGE) % 8);
    enum fault fault = stack_pop(decoder->builder, &decoder->top, pops);
    decoder->top.link.site += unzigzag(next(decoder, CODE_STEP + decoder->class - ROW_STEP));
    return fault || !pushes ? fault : push_sites(decoder, pushes);
}

static inline enum fault decode_stack(struct decoder *decoder, unsigned op)
{
    if (op >= OP_CHANGE)
        return decode_change(decoder, op);
    if (op >= OP_BACK) {
        unsigned back = op - OP_BACK + NEAREST_BACK;
        if (back > decoder->rows_in_part)
            return FAULT_CORRUPT;
        decoder->top = decoder->history[(decoder->rows_in_part - back) % HISTORY];
        return FAULT_NONE;
    }
    if (op != OP_GAP)
        return decode_part(decoder, op);
    decoder->top = (struct stack_top){{0, IN_GAP}, 0};
    decoder->rows_in_part = 0;
    return FAULT_NONE;
}

static inline enum fault start_repeat(struct decoder *decoder, size_t start)
{
    if (decoder->repeats)
        return FAULT_CORRUPT;
    decoder->repeats = next(decoder, CODE_REPEAT_ROWS);
    uint64_t distance = next(decoder, CODE_REPEAT_BITS), class = next(decoder, CODE_REPEAT_CLASS);
    if (!decoder->repeats || distance > start || class >= ROW_CLASSES)
        return FAULT_CORRUPT;
    decoder->class ^= (unsigned)class;
    decoder->resume = decoder->bits.position;
    decoder->bits.position = start - distance;
    return FAULT_NONE;
}

static inline enum fault decode_row(struct decoder *decoder)
{
    size_t start = decoder->bits.position;
    uint64_t op = next(decoder, CODE_OP + decoder->class);
    if (op == OP_REPEAT)
        return start_repeat(decoder, start);
    if (op >= OP_END)
        return FAULT_CORRUPT;
    decoder->class = class_of_op((unsigned)op);
    enum fault fault = decode_stack(decoder, (unsigned)op);
    uint64_t length = next(decoder, CODE_LENGTH + decoder->class);
    if (fault || bits_overrun(&decoder->bits))
        return fault ?: FAULT_CORRUPT;
    decoder->history[decoder->rows_in_part++ % HISTORY] = decoder->top;
    if (decoder->repeats && !--decoder->repeats)
        decoder->bits.position = decoder->resume;
    return code_builder_add(decoder->builder, &decoder->top, length);
}

static enum fault decode_piece(const struct packed_block *block, const struct codebook *book,
                               uint32_t piece, uint64_t last, struct code_builder *builder)
{
    struct stack_top history[HISTORY];
    struct decoder decoder = {book, builder, piece_reader(block, piece), .class = ROW_GAP,
                              .history = history};
    uint64_t end = builder->length + piece_extent(block, piece);
    while (builder->length < end) {
        if (builder->length > last)
            return FAULT_NONE;
        enum fault fault = decode_row(&decoder);
        if (fault)
            return fault;
    }
    bool ends_with_it = builder->length == end && !decoder.repeats &&
                        decoder.bits.position == block->pieces[piece + 1].bit;
    return ends_with_it ? FAULT_NONE : FAULT_CORRUPT;
}

enum fault packed_code_decode_piece(const struct packed_block *block, const struct codebook *book,
                                    uint32_t piece, uint64_t last, struct code_builder *builder,
                                    void **ret, size_t *ret_size)
{
    code_builder_reset(builder);
    return decode_piece(block, book, piece, last, builder)
               ?: code_builder_finish(builder, ret, ret_size);
}

enum fault packed_code_decode(const struct packed_block *block, const struct codebook *book,
                              struct code_builder *builder, void **ret, size_t *ret_size)
{
    code_builder_reset(builder);
    for (uint32_t piece = 0; piece < block->piece_count; piece++) {
        enum fault fault = decode_piece(block, book, piece, UINT64_MAX, builder);
        if (fault)
            return fault;
    }
    return code_builder_finish(builder, ret, ret_size);
}
