/* Writing packed blocks: numbers in a codebook's codes, gathered into pieces. */
#pragma once

#include "schema/base/hash_table.h"
#include "schema/base/vec.h"
#include "schema/blocks/packed_block.h"

enum { DICTIONARY_HASH_BITS = 16, SHORTEST_COPY = 4 };

struct common_callee {
    uint32_t number, rank;
};

/* A codebook turned around for writing. Threads may share it. */
struct packing {
    uint32_t codes[CODES][SYMBOLS]; /* code << 4 | length */
    const struct codebook *book;
    /* The dictionary's positions plus one, chained by the hash of their first bytes. */
    uint32_t newest[1 << DICTIONARY_HASH_BITS], older[DICTIONARY_MAX_SIZE];
    HASH_TABLE(struct common_callee) callees;
};

/* The book must outlive it. NULL when memory runs out. */
struct packing *packing_create(const struct codebook *book);
void packing_destroy(struct packing *packing);

/* The book has been given other lengths. */
void packing_update_codes(struct packing *packing);

/* Of SHORTEST_COPY bytes. */
static inline uint32_t text_hash(const uint8_t *text, unsigned bits)
{
    uint32_t word;
    memcpy(&word, text, sizeof(word));
    return le32toh(word) * 0x9e3779b1U >> (32 - bits);
}

/* How often each symbol was written. */
typedef uint64_t symbol_counts[CODES][SYMBOLS];

/* The lengths that suit those counts. */
void code_lengths_fit(const symbol_counts counts, code_lengths ret);

/* The bits that the counted symbols take. */
uint64_t code_lengths_cost(const code_lengths lengths, const symbol_counts counts);

struct piece_size {
    uint64_t extent, bits;
};

/* Zero it and set `packing`. It reuses its memory from block to block. */
struct packed_writer {
    const struct packing *packing;
    uint64_t (*counts)[SYMBOLS]; /* may be NULL */
    struct bit_writer bits;
    VEC(struct piece_size) pieces;
    size_t piece_start;
    bool failed; /* for want of memory */
};

void put_long_number(struct packed_writer *writer, unsigned code, uint64_t value);

static inline void put_symbol(struct packed_writer *writer, unsigned code, size_t symbol)
{
    uint32_t word = writer->packing->codes[code][symbol];
    put_bits(&writer->bits, word >> 4, word & 15);
    if (writer->counts)
        writer->counts[code][symbol]++;
}

static inline void put_number(struct packed_writer *writer, unsigned code, uint64_t value)
{
    if (value < PLAIN_SYMBOLS)
        put_symbol(writer, code, value);
    else
        put_long_number(writer, code, value);
}

/* What was written since the last piece is one, of that many bytes of code or entries. */
void packed_writer_end_piece(struct packed_writer *writer, uint64_t extent);

/* Give the block, whose data the caller frees. `slots` has one for each entry, and is NULL for
 * code. FAULT_INVALID means that it exceeds BLOCK_MAX_SIZE. */
enum fault packed_writer_finish(struct packed_writer *writer, const uint8_t *slots,
                                struct buffer *ret);
void packed_writer_clear(struct packed_writer *writer);
