#include "schema/blocks/packed_writer.h"

#include "schema/base/hash.h"

void packing_update_codes(struct packing *packing)
{
    const struct codebook *book = packing->book;
    for (size_t code = 0; code < CODES; code++) {
        uint32_t next = 0;
        for (size_t i = 0; i < SYMBOLS; i++) {
            unsigned symbol = book->codes[code].sorted[i], length = book->lengths[code][symbol];
            packing->codes[code][symbol] = next >> (LONGEST_CODE - length) << 4 | length;
            next += 1U << (LONGEST_CODE - length);
        }
    }
}

struct packing *packing_create(const struct codebook *book)
{
    struct packing *packing = calloc(1, sizeof(*packing));
    if (!packing)
        return NULL;
    packing->book = book;
    packing_update_codes(packing);
    for (uint32_t at = 0; at + SHORTEST_COPY <= book->dictionary.size; at++) {
        uint32_t *newest =
            &packing->newest[text_hash(book->dictionary.data + at, DICTIONARY_HASH_BITS)];
        packing->older[at] = *newest;
        *newest = at + 1;
    }
    for (uint32_t rank = 0; rank < book->callee_count; rank++) {
        struct common_callee callee = {book->callees[rank], rank};
        if (!hash_table_add(&packing->callees, hash_mix(0, callee.number), callee)) {
            packing_destroy(packing);
            return NULL;
        }
    }
    return packing;
}

void packing_destroy(struct packing *packing)
{
    if (packing)
        hash_table_clear(&packing->callees);
    free(packing);
}

static uint32_t share_of(unsigned length)
{
    return 1U << (LONGEST_CODE - length);
}

/* The symbol that gains most from a bit less, for the room that this takes; or SYMBOLS. */
static size_t best_to_shorten(const uint8_t *used, size_t count, const uint64_t counts[SYMBOLS],
                              const uint8_t lengths[SYMBOLS], uint32_t room)
{
    size_t best = SYMBOLS;
    uint64_t best_gain = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned length = lengths[used[i]];
        uint64_t gain = counts[used[i]] << length;
        if (gain > best_gain && length > 1 && share_of(length) <= room) {
            best = used[i];
            best_gain = gain;
        }
    }
    return best;
}

/* Each symbol starts with no more room than its share, and the rest goes where it saves most. */
static void fit_code(const uint64_t counts[SYMBOLS], uint8_t ret[SYMBOLS])
{
    enum { SHARED_ROOM = (1 << LONGEST_CODE) - SYMBOLS };
    uint8_t used[SYMBOLS];
    size_t count = 0;
    uint64_t total = 0;
    for (size_t symbol = 0; symbol < SYMBOLS; symbol++) {
        total += counts[symbol];
        if (counts[symbol])
            used[count++] = (uint8_t)symbol;
    }
    /* A later build may need a code that this one has no use for. */
    memset(ret, count ? LONGEST_CODE : 8, SYMBOLS);
    uint32_t room = SHARED_ROOM;
    for (size_t i = 0; i < count; i++) {
        uint8_t *length = &ret[used[i]];
        while (*length > 1 && share_of(*length - 1U) * total <= counts[used[i]] * SHARED_ROOM)
            room -= share_of((*length)--);
    }
    for (size_t best; (best = best_to_shorten(used, count, counts, ret, room)) < SYMBOLS;)
        room -= share_of(ret[best]--);
}

void code_lengths_fit(const symbol_counts counts, code_lengths ret)
{
    for (size_t code = 0; code < CODES; code++)
        fit_code(counts[code], ret[code]);
}

uint64_t code_lengths_cost(const code_lengths lengths, const symbol_counts counts)
{
    uint64_t bits = 0;
    for (size_t code = 0; code < CODES; code++)
        for (size_t symbol = 0; symbol < SYMBOLS; symbol++)
            bits += counts[code][symbol] * lengths[code][symbol];
    return bits;
}

void put_long_number(struct packed_writer *writer, unsigned code, uint64_t value)
{
    unsigned count = 62 - (unsigned)__builtin_clzll(value);
    put_symbol(writer, code, PLAIN_SYMBOLS + 2 * (count - 6) + (value >> count & 1));
    if (count > 32) {
        count -= 32;
        put_bits(&writer->bits, value >> count & UINT32_MAX, 32);
    }
    put_bits(&writer->bits, value & ((UINT64_C(1) << count) - 1), count);
}

void packed_writer_end_piece(struct packed_writer *writer, uint64_t extent)
{
    size_t end = bits_written(&writer->bits);
    if (!vec_push(&writer->pieces, (struct piece_size){extent, end - writer->piece_start}))
        writer->failed = true;
    writer->piece_start = end;
}

static void put_table(struct packed_writer *table, const struct packed_writer *body,
                      const uint8_t *slots)
{
    uint64_t count = 0;
    put_number(table, CODE_HEADER, body->pieces.count);
    for (size_t i = 0; i < body->pieces.count; i++) {
        const struct piece_size *piece = &body->pieces.items[i];
        put_number(table, slots ? CODE_PIECE_ENTRIES : CODE_PIECE_BYTES, piece->extent);
        put_number(table, CODE_PIECE_BITS, piece->bits);
        count += piece->extent;
    }
    for (size_t i = 0, end; slots && i < count; i = end) {
        for (end = i + 1; end < count && slots[end] == slots[end - 1] + 1;)
            end++;
        put_bits(&table->bits, slots[i], PACKED_SLOT_BITS);
        put_number(table, CODE_HEADER, end - i);
    }
}

enum fault packed_writer_finish(struct packed_writer *writer, const uint8_t *slots,
                                struct buffer *ret)
{
    struct packed_writer block = {writer->packing, .counts = writer->counts};
    put_table(&block, writer, slots);
    move_bits(&block.bits, &writer->bits);
    bits_flush(&block.bits);
    struct buffer *bytes = &block.bits.bytes;
    put_uint(bytes, (uint32_t)hash64(bytes->data, bytes->size, 0), PACKED_CHECKSUM_SIZE);

    enum fault fault = bytes->size > BLOCK_MAX_SIZE ? FAULT_INVALID : FAULT_NONE;
    if (writer->failed || bytes->failed)
        fault = FAULT_NOMEM;
    if (fault)
        free(bytes->data);
    else
        *ret = *bytes;
    writer->pieces.count = writer->piece_start = 0;
    writer->failed = false;
    return fault;
}

void packed_writer_clear(struct packed_writer *writer)
{
    free(writer->bits.bytes.data);
    free(writer->pieces.items);
}
