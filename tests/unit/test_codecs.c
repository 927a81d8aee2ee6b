/* Each kind of block gives back what went into it. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "schema/base/hash.h"
#include "schema/blocks/code_block.h"
#include "schema/blocks/directory.h"
#include "schema/blocks/file_block.h"
#include "schema/blocks/function_block.h"
#include "schema/blocks/posting_block.h"
#include "schema/blocks/symbol_block.h"

enum { ROUNDS = 40, ITEMS = 200, DEPTH = 40 };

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

/* Sorted by `index`, with shared prefixes of many lengths. */
static struct bytes name_of(size_t index)
{
    static char names[ITEMS][300];
    snprintf(names[index], sizeof(names[0]), "é/%03zu%*s%zu", index / 2, (int)index / 2 * 2, "",
             index % 2);
    return bytes_of_string(names[index]);
}

struct plain_row {
    uint64_t start, length, offset;
    uint32_t function, depth, sites[DEPTH]; /* a gap has depth 0 */
};

static void add_random_row(struct code_writer *writer, struct plain_row *row)
{
    row->start += row->length;
    row->offset += row->length;
    row->length = 1 + random_number(16);
    if (row->depth && !random_below(10)) {
        row->depth = 0;
        code_writer_gap(writer, row->length);
        return;
    }
    if (!row->depth || !random_below(8)) {
        row->function = random_number(28);
        row->offset = random_number(40);
        code_writer_part(writer, row->function, row->offset);
    }
    row->depth = 1 + random_below(DEPTH);
    for (uint32_t k = random_below(row->depth); k < row->depth; k++)
        row->sites[k] = random_number(20);
    code_writer_row(writer, row->length, row->sites, row->depth);
}

TEST(code_blocks)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct plain_row rows[ITEMS], row = {0};
        struct code_writer writer = {.packer = &packer};
        size_t count = 1 + random_below(ITEMS);
        for (size_t i = 0; i < count; rows[i++] = row)
            add_random_row(&writer, &row);
        assert_false(code_block_decode(reopen(code_writer_finish(&writer, &stored)), &decoded,
                                       &decoded_size));
        struct code_stack stack;
        assert_false(code_block_find(decoded, row.start + row.length, &stack));
        for (size_t i = 0; i < 2 * count; i++) {
            row = rows[i / 2];
            uint64_t within = i % 2 ? row.length - 1 : 0;
            assert_int_equal(code_block_find(decoded, row.start + within, &stack), row.depth > 0);
            if (!row.depth)
                continue;
            struct code_span span;
            uint32_t number = code_block_seek(decoded, row.start + within);
            assert_true(code_block_row(decoded, number, &span, &(struct code_stack){0}));
            assert_true(span.first == row.start && span.last == row.start + row.length - 1);
            assert_int_equal(stack.function, row.function);
            assert_int_equal(stack.function_offset, row.offset + within);
            assert_int_equal(stack.depth, row.depth);
            for (uint32_t k = 0; k < row.depth; k++)
                assert_int_equal(stack.sites[row.depth - 1 - k], row.sites[k]);
        }
    }
}

static void assert_same_function(const struct function *a, const struct function *b)
{
    assert_string_equal(a->name, b->name);
    assert_true(a->name_size == b->name_size && a->decl_file == b->decl_file &&
                a->decl_line == b->decl_line);
    assert_int_equal(a->site_count, b->site_count);
    assert_memory_equal(a->sites, b->sites, a->site_count * sizeof(struct site));
    assert_int_equal(a->symbol_block_count, b->symbol_block_count);
    assert_memory_equal(a->symbol_blocks, b->symbol_blocks,
                        a->symbol_block_count * sizeof(uint32_t));
}

TEST(function_blocks)
{
    static const uint32_t references[] = {0, 1, 5, 200, 70000};
    for (uint32_t round = 0; round < ROUNDS; round++) {
        struct site sites[2 * ITEMS];
        for (size_t i = 0; i < COUNT_OF(sites); i++)
            sites[i] =
                (struct site){random_number(20), random_number(32), random_number(16),
                              random_number(32), random_below(2) ? NO_CALLEE : random_number(28)};
        struct function functions[ITEMS];
        size_t count = 1 + random_below(MIN((size_t)ITEMS, FUNCTIONS_PER_BLOCK));
        for (size_t i = 0; i < count; i++)
            functions[i] = (struct function){
                .name = (const char *)name_of(i).data,
                .name_size = name_of(i).size,
                .sites = sites + random_below(ITEMS),
                .site_count = random_number(7),
                .symbol_blocks = references,
                .symbol_block_count = random_below(COUNT_OF(references) + 1),
                .decl_file = random_number(20),
                .decl_line = random_number(32),
            };
        enum fault fault = function_block_encode(&packer, round, functions, count, &stored);
        assert_false(function_block_decode(reopen(fault), round, &decoded, &decoded_size));
        const struct function_block *block = decoded;
        assert_int_equal(block->count, count);
        for (size_t i = 0; i < count; i++)
            assert_same_function(&block->functions[i], &functions[i]);
    }
}

TEST(file_blocks)
{
    struct bytes paths[ITEMS];
    for (size_t count = 1; count <= MIN((size_t)ITEMS, FILES_PER_BLOCK); count++) {
        paths[count - 1] = name_of(count - 1);
        assert_false(file_block_decode(reopen(file_block_encode(&packer, paths, count, &stored)),
                                       &decoded, &decoded_size));
        const struct file_block *block = decoded;
        assert_int_equal(block->count, count);
        for (size_t i = 0; i < count; i++)
            assert_true(bytes_equal(block->paths[i], paths[i]));
    }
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
    struct section section = {UINT64_MAX - 9, 9, 6, ".text"};
    struct directory plain = {.blocks = blocks,
                              .segments = &segment,
                              .sections = &section,
                              .segment_count = 1,
                              .section_count = 1};
    for (uint32_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = (struct block_entry){(uint64_t)(i % 3) << 62, random_number(32)};
        plain.first[i / 3 + 1] = i + 1;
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
                    got->blocks[i].checksum == blocks[i].checksum);
    assert_true(got->segment_count == 1 && got->section_count == 1);
    assert_memory_equal(got->segments, &segment, sizeof(segment));
    assert_memory_equal(got->sections, &section, offsetof(struct section, name));
    assert_string_equal(got->sections[0].name, section.name);
    free(got);
    free(out.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_blocks),
        cmocka_unit_test(function_blocks),
        cmocka_unit_test(file_blocks),
        cmocka_unit_test(symbol_blocks),
        cmocka_unit_test(posting_blocks),
        cmocka_unit_test(the_directory_loads_unless_a_bit_is_flipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
