/* What the packed blocks of a layer share, so that a small piece of one decodes alone and is still
 * small: a prefix code for each kind of number, a dictionary for names, and the commonest callees.
 * docs/format-packed.md specifies it. */
#pragma once

#include "schema/blocks/bits.h"
#include "schema/blocks/block.h"

/* What a row does to the stack, and what a byte of a name is. The next code depends on it. */
enum row_class {
    ROW_PART,
    ROW_GAP,
    ROW_BACK,
    ROW_FAR_BACK,
    ROW_STEP,
    ROW_PUSH,
    ROW_POP,
    ROW_POP_PUSH,
    ROW_CLASSES
};
enum text_class {
    TEXT_START,
    TEXT_COPY,
    TEXT_DIGIT,
    TEXT_LOWER,
    TEXT_BAR,
    TEXT_OTHER,
    TEXT_CLASSES
};

/* The kinds of number. Their order is part of the format. */
enum code {
    CODE_HEADER,
    CODE_PIECE_BYTES,
    CODE_PIECE_ENTRIES,
    CODE_PIECE_BITS,

    CODE_OP,
    CODE_LENGTH = CODE_OP + ROW_CLASSES,
    CODE_STEP = CODE_LENGTH + ROW_CLASSES,
    CODE_SITE = CODE_STEP + ROW_CLASSES - ROW_STEP,
    CODE_MORE = CODE_SITE + 4,
    CODE_FUNCTION,
    CODE_OFFSET = CODE_FUNCTION + 2,
    CODE_REPEAT_ROWS,
    CODE_REPEAT_BITS,
    CODE_REPEAT_CLASS,

    CODE_SHARED,
    CODE_TEXT,
    CODE_COPY_SIZE = CODE_TEXT + TEXT_CLASSES,
    CODE_DISTANCE = CODE_COPY_SIZE + 3,

    CODE_SHAPE,
    CODE_DECL_FILE = CODE_SHAPE + 2,
    CODE_DECL_LINE,
    CODE_SYMBOLS = CODE_DECL_LINE + 2,
    CODE_SYMBOL_BLOCK = CODE_SYMBOLS + 2,
    CODE_GROUP_BITS,
    CODE_HEAD,
    CODE_NEW_FILE = CODE_HEAD + 5,
    CODE_NEW_LINE,
    CODE_COLUMN,
    CODE_COLUMN_STEP = CODE_COLUMN + 4,
    CODE_DISCRIMINATOR = CODE_COLUMN_STEP + 2,
    CODE_CALLEE,
    CODE_CALLEE_VALUE = CODE_CALLEE + 2,
    CODES = CODE_CALLEE_VALUE + 4
};

enum {
    PLAIN_SYMBOLS = 128, /* stand for themselves; the others for a range, and bits follow */
    SYMBOLS = PLAIN_SYMBOLS + 2 * 57,
    LONGEST_CODE = 15,
    QUICK_BITS = 8,
    DICTIONARY_MAX_SIZE = 65536,
    COPY_SLACK = 32, /* bytes that can be read beyond the dictionary */
    COMMON_CALLEES_MAX = 1024,
};

struct prefix_code {
    uint16_t quick[1 << QUICK_BITS];  /* symbol << 4 | length, or 0 for a longer code */
    uint16_t limit[LONGEST_CODE + 1]; /* the codes of this length and less are below it */
    uint16_t first[LONGEST_CODE + 1]; /* in `sorted`, of this length */
    uint8_t sorted[SYMBOLS];
};

typedef uint8_t code_lengths[CODES][SYMBOLS];

struct codebook {
    struct prefix_code codes[CODES];
    code_lengths lengths; /* 1 to LONGEST_CODE: any number can be written */
    struct bytes dictionary;
    unsigned dictionary_bits; /* of a position in it */
    size_t callee_count;
    uint32_t callees[];
};

/* One allocation, without its codes yet. NULL when memory runs out. */
struct codebook *codebook_create(struct bytes dictionary, const uint32_t *callees,
                                 size_t callee_count, size_t *ret_size);

/* False if no prefix code has these lengths. */
bool codebook_set_lengths(struct codebook *book, const code_lengths lengths);

enum fault codebook_encode(struct packer *packer, const struct codebook *book, struct buffer *ret);
enum fault codebook_decode(struct reader *columns, void **ret, size_t *ret_size);

/* A number, and the bits that it took. Bits that are no code take more than there are. */
struct sized_number {
    uint64_t value;
    size_t bits;
};

/* The word is what peek_bits() gives. */
struct sized_number read_long_number(const uint8_t *data, size_t size, size_t position,
                                     uint64_t word, const struct prefix_code *code);

static inline uint64_t read_number(struct bit_reader *reader, const struct codebook *book,
                                   unsigned code)
{
    uint64_t word = peek_bits(reader);
    unsigned quick = book->codes[code].quick[word >> (64 - QUICK_BITS)];
    if (__builtin_expect(quick - 1 < (PLAIN_SYMBOLS << 4) - 1, 1)) {
        reader->position += quick & 15;
        return quick >> 4;
    }
    /* The reader is passed in parts, so that it can stay in registers. */
    struct sized_number number =
        read_long_number(reader->data, reader->size, reader->position, word, &book->codes[code]);
    reader->position += number.bits;
    return number.value;
}
