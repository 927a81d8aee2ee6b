#include "schema/blocks/codebook.h"

#include "schema/base/vec.h"

enum { LENGTHS, DICTIONARY, CALLEES, COLUMNS };

enum fault codebook_encode(struct packer *packer, const struct codebook *book, struct buffer *ret)
{
    put_bytes(&packer->columns[LENGTHS], book->lengths, sizeof(book->lengths));
    put_bytes(&packer->columns[DICTIONARY], book->dictionary.data, book->dictionary.size);
    for (size_t i = 0; i < book->callee_count; i++)
        put_varint(&packer->columns[CALLEES], book->callees[i]);
    return packer_finish(packer, COLUMNS, ret);
}

/* Codes rise with their length, and then with their symbol. */
static bool make_code(const uint8_t lengths[SYMBOLS], struct prefix_code *ret)
{
    uint32_t counts[LONGEST_CODE + 1] = {0};
    for (size_t symbol = 0; symbol < SYMBOLS; symbol++) {
        if (!lengths[symbol] || lengths[symbol] > LONGEST_CODE)
            return false;
        counts[lengths[symbol]]++;
    }
    uint32_t limit = 0, first = 0;
    uint16_t next[LONGEST_CODE + 1];
    for (unsigned length = 0; length <= LONGEST_CODE; length++) {
        limit += counts[length] << (LONGEST_CODE - length);
        if (limit > 1U << LONGEST_CODE)
            return false;
        ret->limit[length] = (uint16_t)limit;
        ret->first[length] = next[length] = (uint16_t)first;
        first += counts[length];
    }
    for (unsigned symbol = 0; symbol < SYMBOLS; symbol++)
        ret->sorted[next[lengths[symbol]]++] = (uint8_t)symbol;

    uint16_t *quick = ret->quick;
    for (size_t i = 0; i < ret->first[QUICK_BITS + 1]; i++) {
        unsigned symbol = ret->sorted[i], length = lengths[symbol];
        for (size_t count = 1U << (QUICK_BITS - length); count; count--)
            *quick++ = (uint16_t)(symbol << 4 | length);
    }
    while (quick < ret->quick + COUNT_OF(ret->quick))
        *quick++ = 0;
    return true;
}

bool codebook_set_lengths(struct codebook *book, const code_lengths lengths)
{
    memcpy(book->lengths, lengths, sizeof(book->lengths));
    for (size_t i = 0; i < CODES; i++)
        if (!make_code(lengths[i], &book->codes[i]))
            return false;
    return true;
}

struct codebook *codebook_create(struct bytes dictionary, const uint32_t *callees,
                                 size_t callee_count, size_t *ret_size)
{
    *ret_size =
        sizeof(struct codebook) + callee_count * sizeof(*callees) + dictionary.size + COPY_SLACK;
    struct codebook *book = malloc(*ret_size);
    if (!book)
        return NULL;
    book->callee_count = callee_count;
    for (size_t i = 0; i < callee_count; i++)
        book->callees[i] = callees[i];
    uint8_t *text = (uint8_t *)(book->callees + callee_count);
    if (dictionary.size)
        memcpy(text, dictionary.data, dictionary.size);
    memset(text + dictionary.size, 0, COPY_SLACK);
    book->dictionary = (struct bytes){text, dictionary.size};
    book->dictionary_bits = 0;
    while (dictionary.size > (size_t)1 << book->dictionary_bits)
        book->dictionary_bits++;
    return book;
}

enum fault codebook_decode(struct reader *columns, void **ret, size_t *ret_size)
{
    uint32_t callees[COMMON_CALLEES_MAX];
    size_t count = 0;
    while (count < COMMON_CALLEES_MAX && reader_left(&columns[CALLEES]))
        callees[count++] = (uint32_t)read_varint(&columns[CALLEES]);
    struct bytes lengths = read_bytes(&columns[LENGTHS], sizeof(code_lengths));
    struct bytes dictionary = read_bytes(&columns[DICTIONARY], reader_left(&columns[DICTIONARY]));
    if (!columns_consumed(columns, COLUMNS) || dictionary.size > DICTIONARY_MAX_SIZE)
        return FAULT_CORRUPT;
    struct codebook *book = codebook_create(dictionary, callees, count, ret_size);
    if (!book)
        return FAULT_NOMEM;
    if (!codebook_set_lengths(book, (const uint8_t(*)[SYMBOLS])lengths.data)) {
        free(book);
        return FAULT_CORRUPT;
    }
    *ret = book;
    return FAULT_NONE;
}

/* symbol << 4 | length, or 0 if the bits are no code. */
static unsigned find_long_code(const struct prefix_code *code, unsigned bits)
{
    if (bits >= code->limit[LONGEST_CODE])
        return 0;
    unsigned length = QUICK_BITS + 1;
#pragma GCC unroll 8
    for (unsigned shorter = QUICK_BITS + 1; shorter < LONGEST_CODE; shorter++)
        length += bits >= code->limit[shorter];
    unsigned rank = (bits - code->limit[length - 1]) >> (LONGEST_CODE - length);
    return (unsigned)code->sorted[code->first[length] + rank] << 4 | length;
}

struct sized_number read_long_number(const uint8_t *data, size_t size, size_t position,
                                     uint64_t word, const struct prefix_code *code)
{
    unsigned found = code->quick[word >> (64 - QUICK_BITS)]
                         ?: find_long_code(code, (unsigned)(word >> (64 - LONGEST_CODE)));
    unsigned symbol = found >> 4, length = found & 15;
    if (symbol < PLAIN_SYMBOLS)
        return (struct sized_number){symbol, found ? length : 8 * size + 1};
    unsigned count = 6 + (symbol - PLAIN_SYMBOLS) / 2;
    uint64_t top = 2 + symbol % 2;
    if (count <= 32)
        return (struct sized_number){top << count | word << length >> (64 - count), length + count};
    uint64_t low = read_bits(&(struct bit_reader){data, size, position + length + 32}, count - 32);
    uint64_t high = top << 32 | word << length >> 32;
    return (struct sized_number){high << (count - 32) | low, length + count};
}
