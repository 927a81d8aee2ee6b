/* Each kind of block that is not packed, and a difference, gives back what went into it. */
#include "tests/unit/unit.h"

#include "schema/archive/bit_difference.h"
#include "schema/base/hash.h"
#include "schema/blocks/codebook.h"
#include "schema/blocks/directory.h"
#include "schema/blocks/posting_block.h"
#include "schema/blocks/symbol_block.h"

enum { ROUNDS = 40, ITEMS = 200 };

static struct packer packer;
static struct unpacker unpacker;
static struct buffer stored;
static void *decoded;
static size_t decoded_size;

/* The columns of the block that was just encoded. The one before is released. */
static struct reader *reopen(enum fault encoded)
{
    assert_int_equal(encoded, FAULT_NONE);
    assert_int_equal(unpacker_open(&unpacker, buffer_bytes(&stored)), FAULT_NONE);
    free(stored.data);
    stored = (struct buffer){0};
    free(decoded);
    decoded = NULL;
    return unpacker.columns;
}

TEST(codebooks)
{
    static uint8_t dictionary[DICTIONARY_MAX_SIZE + 1];
    uint32_t callees[COMMON_CALLEES_MAX + 1];
    for (size_t i = 0; i < COUNT_OF(dictionary); i++)
        callees[i % COUNT_OF(callees)] = dictionary[i] = random_number(8);
    const struct {
        size_t text, callees;
        uint8_t length; /* of the first code's symbols; all others have 8 bits */
        enum fault fault;
    } cases[] = {{0, 0, 8, FAULT_NONE},
                 {DICTIONARY_MAX_SIZE, COMMON_CALLEES_MAX, LONGEST_CODE, FAULT_NONE},
                 {DICTIONARY_MAX_SIZE + 1, 0, 8, FAULT_CORRUPT},
                 {0, COMMON_CALLEES_MAX + 1, 8, FAULT_CORRUPT},
                 {0, 0, 0, FAULT_CORRUPT},
                 {0, 0, 7, FAULT_CORRUPT},
                 {0, 0, LONGEST_CODE + 1, FAULT_CORRUPT}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct codebook *book = codebook_create((struct bytes){dictionary, cases[i].text}, callees,
                                                cases[i].callees, &decoded_size);
        memset(book->lengths, 8, sizeof(book->lengths));
        memset(book->lengths[0], cases[i].length, SYMBOLS);
        struct reader *columns = reopen(codebook_encode(&packer, book, &stored));
        assert_int_equal(codebook_decode(columns, &decoded, &decoded_size), cases[i].fault);
        const struct codebook *got = decoded;
        if (got) {
            assert_memory_equal(got->lengths, book->lengths, sizeof(book->lengths));
            assert_true(bytes_equal(got->dictionary, book->dictionary));
            assert_int_equal(got->callee_count, cases[i].callees);
            assert_memory_equal(got->callees, callees, cases[i].callees * sizeof(*callees));
        }
        free(book);
    }
}

/* The same but for some runs of bits, after which the rest lies at any offset. */
static struct buffer edit_bits(struct bytes base)
{
    struct bit_writer writer = {0};
    struct bit_reader reader = {base.data, base.size, 0};
    for (uint32_t edits = 1 + random_number(5); edits; edits--) {
        put_bits(&writer, random_number(31), 32 - random_below(2));
        reader.position = random_below(8 * base.size + 1);
        copy_bits(&writer, &reader, random_below(8 * base.size - reader.position + 1) >> edits % 8);
    }
    bits_flush(&writer);
    return writer.bytes;
}

TEST(differences_of_bits)
{
    struct buffer got = {0};
    for (int round = 0; round < 10 * ROUNDS; round++) {
        struct buffer base = {0}, edits = {0};
        for (size_t size = random_number(12); size; size--)
            put_u8(&base, round % 4 ? random_below(256) : !random_below(9));
        struct buffer block = edit_bits(buffer_bytes(&base));
        assert_true(bit_difference_make(buffer_bytes(&base), buffer_bytes(&block), &edits));
        assert_false(bit_difference_apply(buffer_bytes(&base), buffer_bytes(&edits), &got));
        assert_true(bytes_equal(buffer_bytes(&got), buffer_bytes(&block)));
        put_u8(&edits, 0);
        assert_int_equal(bit_difference_apply(buffer_bytes(&base), buffer_bytes(&edits), &got),
                         FAULT_CORRUPT);
        free(base.data);
        free(block.data);
        free(edits.data);
    }
    free(got.data);
}

TEST(symbol_blocks)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct stored_symbol symbols[ITEMS];
        size_t count = 1 + random_below(ITEMS);
        uint64_t address = round % 2 ? 0xffffffff80000000 : 0;
        for (size_t i = 0; i < count; i++, address += random_number(20))
            symbols[i] = (struct stored_symbol){address, random_number(24), random_number(28),
                                                random_below(3), random_below(3)};
        enum fault fault = symbol_block_encode(&packer, symbols, count, &stored);
        assert_false(symbol_block_decode(reopen(fault), &decoded, &decoded_size));
        const struct symbol_block *block = decoded;
        assert_int_equal(block->count, count);
        for (const struct stored_symbol *a = symbols, *b = block->symbols; count--; a++, b++)
            assert_true(a->address == b->address && a->size == b->size && a->name == b->name &&
                        a->kind == b->kind && a->binding == b->binding);
    }
}

/* Keys of each space, with one item or many, up to the largest of both. */
static size_t random_pairs(uint64_t pairs[ITEMS])
{
    size_t count = 1 + random_below(ITEMS - 1);
    enum posting_space space = POSTING_FUNCTION;
    uint32_t value = 0, item = 0;
    for (size_t i = 0; i < count; i++, item += 1 + random_number(18)) {
        if (!random_below(3)) {
            value += 1 + random_number(24);
            item = random_number(27);
            if (space < POSTING_NAME && !random_below(20)) {
                space++;
                value = 0;
            }
        }
        pairs[i] = posting_pair(space, value, item);
    }
    pairs[count] = posting_pair(POSTING_NAME, UINT32_MAX, (1U << POSTING_ITEM_BITS) - 1);
    return count + 1;
}

TEST(posting_blocks)
{
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t pairs[ITEMS];
        size_t count = random_pairs(pairs), seen = 0;
        enum fault fault = posting_block_encode(&packer, pairs, count, &stored);
        assert_false(posting_block_decode(reopen(fault), &decoded, &decoded_size));
        const struct posting_block *block = decoded;
        for (const struct posting *at = block->postings; at < block->postings + block->count;
             at++) {
            assert_true(at == block->postings || at[-1].key < at->key);
            assert_in_range(at->count, 1, count - seen);
            for (uint32_t k = 0; k < at->count; k++)
                assert_int_equal(at->key << POSTING_ITEM_BITS | block->items[at->first + k],
                                 pairs[seen++]);
        }
        assert_int_equal(seen, count);
    }
}

TEST(the_directory_loads_unless_a_bit_is_flipped)
{
    struct block_entry blocks[3 * BLOCK_KINDS];
    struct segment segment = {1ULL << 63, 4096, 5, 6, 7, 8};
    struct section section = {UINT64_MAX - 9, 9, 6, .name = ".text"};
    struct directory plain = {.blocks = blocks,
                              .segments = &segment,
                              .sections = &section,
                              .segment_count = 1,
                              .section_count = 1,
                              .has_likeness = true,
                              .likeness = {UINT32_MAX, 1, [LIKENESS_SIZE - 1] = 7}};
    for (uint32_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = (struct block_entry){(uint64_t)(i % 3) << 62, random_number(32), 0,
                                         COUNT_OF(blocks) - 1 - i};
        plain.first[i / 3 + 1] = i + 1;
        if (i / 3 <= BLOCK_SYMBOLS)
            blocks[i].mark = i / 3 == BLOCK_CODE ? UINT32_MAX - i : 2 - i % 3;
    }
    struct buffer out = {0};
    assert_false(directory_encode(&packer, &plain, &out));
    uint64_t digest = hash64(out.data, out.size, 0);
    struct directory *got;
    for (size_t bit = 0; bit < 8 * out.size; bit++) {
        out.data[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(directory_load(&unpacker, buffer_bytes(&out), digest, &got, &decoded_size),
                         FAULT_CORRUPT);
        out.data[bit / 8] ^= 1 << bit % 8;
    }
    assert_false(directory_load(&unpacker, buffer_bytes(&out), digest, &got, &decoded_size));
    assert_memory_equal(got->first, plain.first, sizeof(plain.first));
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_true(got->blocks[i].key == blocks[i].key &&
                    got->blocks[i].checksum == blocks[i].checksum &&
                    got->blocks[i].mark == blocks[i].mark && got->blocks[i].row == blocks[i].row);
    assert_true(got->has_likeness && !got->has_additions);
    assert_memory_equal(got->likeness, plain.likeness, sizeof(plain.likeness));
    assert_true(got->segment_count == 1 && got->section_count == 1);
    assert_memory_equal(got->segments, &segment, sizeof(segment));
    assert_memory_equal(got->sections, &section, offsetof(struct section, name));
    assert_string_equal(got->sections[0].name, section.name);
    free(got);
    free(out.data);

    const uint32_t bad_rows[] = {blocks[1].row, COUNT_OF(blocks)};
    for (size_t i = 0; i < COUNT_OF(bad_rows); i++) {
        blocks[0].row = bad_rows[i];
        assert_false(directory_encode(&packer, &plain, &out));
        digest = hash64(out.data, out.size, 0);
        assert_int_equal(directory_load(&unpacker, buffer_bytes(&out), digest, &got, &decoded_size),
                         FAULT_CORRUPT);
        free(out.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(codebooks),
        cmocka_unit_test(differences_of_bits),
        cmocka_unit_test(symbol_blocks),
        cmocka_unit_test(posting_blocks),
        cmocka_unit_test(the_directory_loads_unless_a_bit_is_flipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
