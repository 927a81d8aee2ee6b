/* Differences give their blocks back, are small where blocks are alike, and survive damage. */
#include "schema/archive/bit_difference.h"
#include "schema/archive/difference.h"
#include "schema/blocks/bits.h"
#include "tests/unit/unit.h"

static struct buffer random_block(size_t size, unsigned values)
{
    struct buffer block = {0};
    while (block.size < size)
        put_u8(&block, (uint8_t)random_below(values));
    return block;
}

/* Each edit drops up to 19 bits, and adds up to 19 others. */
static struct buffer edited(struct bytes base, size_t edits)
{
    struct bit_reader reader = {base.data, base.size, 0};
    struct bit_writer writer = {0};
    for (size_t i = 0; i < edits; i++) {
        copy_bits(&writer, &reader, 8 * base.size / (edits + 1));
        unsigned added = random_below(20);
        put_bits(&writer, random_below(1U << added), added);
        reader.position += random_below(20);
    }
    if (!bits_overrun(&reader))
        copy_bits(&writer, &reader, 8 * base.size - reader.position);
    put_bits(&writer, 1, 1);
    bits_flush(&writer);
    return writer.bytes;
}

/* An allocation of just their size, so that a sanitizer sees a read beyond them. */
static struct bytes exact_copy(const struct buffer *buffer)
{
    return (struct bytes){memcpy(malloc(buffer->size), buffer->data, buffer->size), buffer->size};
}

/* Gives the size of the edits. */
static size_t round_trip(const struct buffer *base, const struct buffer *block)
{
    struct buffer edits = {0}, rebuilt = {0};
    struct bytes from = exact_copy(base), to = exact_copy(block);
    assert_true(bit_difference_make(from, to, &edits));
    assert_int_equal(bit_difference_apply(from, buffer_bytes(&edits), &rebuilt), FAULT_NONE);
    assert_true(bytes_equal(buffer_bytes(&rebuilt), to));
    free((void *)from.data);
    free((void *)to.data);
    free(edits.data);
    free(rebuilt.data);
    return edits.size;
}

TEST(any_two_blocks_round_trip)
{
    for (int i = 0; i < 3000; i++) {
        unsigned values = i % 3 ? 256 : 1 + random_below(3);
        struct buffer base = random_block(1 + random_number(11), values);
        struct buffer block = i % 2 ? random_block(1 + random_number(11), values)
                                    : edited(buffer_bytes(&base), random_below(30));
        round_trip(&base, &block);
        free(base.data);
        free(block.data);
    }
}

TEST(an_edit_costs_a_few_bytes_at_any_offset)
{
    for (size_t edits = 0; edits < 200; edits++) {
        struct buffer base = random_block(3000, 256), block = edited(buffer_bytes(&base), edits);
        assert_in_range(round_trip(&base, &block), 1, 10 + 5 * edits);
        free(base.data);
        free(block.data);
    }
}

TEST(edits_read_as_specified)
{
    /* Orders 0, 0, 0; the same size (1000); 2 literals (011), which are 11; a shift of 2 (00101);
     * 12 copied bits (0001100); 2 literals (011), which are 01. */
    const uint8_t base[] = {0x12, 0x34}, expected[] = {0xc8, 0xd1};
    const uint8_t edits[] = {0x00, 0x08, 0x79, 0x46, 0x34, 0x00};
    struct bytes from = {base, sizeof(base)};
    struct buffer block = {0};
    assert_int_equal(bit_difference_apply(from, (struct bytes){edits, 5}, &block), FAULT_NONE);
    assert_int_equal(block.size, sizeof(expected));
    assert_memory_equal(block.data, expected, sizeof(expected));
    for (size_t size = 0; size <= sizeof(edits); size++)
        if (size != 5)
            assert_int_equal(bit_difference_apply(from, (struct bytes){edits, size}, &block),
                             FAULT_CORRUPT);
    free(block.data);
}

TEST(damaged_edits_are_refused_or_give_a_bounded_block)
{
    struct buffer base = random_block(300, 256), block = edited(buffer_bytes(&base), 12);
    struct buffer edits = {0}, rebuilt = {0};
    assert_true(bit_difference_make(buffer_bytes(&base), buffer_bytes(&block), &edits));
    struct bytes from = exact_copy(&base);
    for (int i = 0; i < 20000; i++) {
        struct bytes damaged = exact_copy(&edits);
        ((uint8_t *)damaged.data)[random_below(damaged.size)] ^= (uint8_t)(1 + random_below(255));
        enum fault fault = bit_difference_apply(from, damaged, &rebuilt);
        assert_int_equal(fault, rebuilt.size ? FAULT_NONE : FAULT_CORRUPT);
        assert_in_range(rebuilt.size, 0, BLOCK_MAX_SIZE);
        free((void *)damaged.data);
    }
    free((void *)from.data);
    free(base.data);
    free(block.data);
    free(edits.data);
    free(rebuilt.data);
}

static struct buffer frame_of(const struct buffer *column)
{
    struct packer packer = {0};
    struct buffer frame;
    put_bytes(&packer.columns[0], column->data, column->size);
    put_text(&packer.columns[1], "second");
    assert_int_equal(packer_finish(&packer, 3, &frame), FAULT_NONE);
    packer_clear(&packer);
    return frame;
}

TEST(a_frame_comes_back_loose_and_tightens_to_the_same_bytes)
{
    struct differ differ = {0};
    struct buffer difference = {0}, loose = {0}, tight = {0};
    for (size_t size = 3000; size <= 300000; size *= 10) {
        struct buffer column = random_block(size, 16), base = frame_of(&column);
        column.data[size / 2] ^= 1;
        struct buffer block = frame_of(&column);
        struct bytes from = buffer_bytes(&base), to = buffer_bytes(&block);
        assert_false(frame_is_loose(to) ||
                     blocks_are_equal(&differ, DIFFERENCE_OF_FRAMES, from, to));
        assert_false(difference_make(&differ, DIFFERENCE_OF_FRAMES, from, to, &difference));
        assert_in_range(difference.size, 1, block.size / 10);
        assert_false(difference_apply(&differ, from, buffer_bytes(&difference), &loose));
        assert_true(frame_is_loose(buffer_bytes(&loose)));
        assert_true(blocks_are_equal(&differ, DIFFERENCE_OF_FRAMES, buffer_bytes(&loose), to));
        assert_false(frame_tighten(&differ, buffer_bytes(&loose), &tight));
        assert_true(bytes_equal(buffer_bytes(&tight), to));
        free(column.data);
        free(base.data);
        free(block.data);
    }
    differ_clear(&differ);
    free(difference.data);
    free(loose.data);
    free(tight.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_two_blocks_round_trip),
        cmocka_unit_test(an_edit_costs_a_few_bytes_at_any_offset),
        cmocka_unit_test(edits_read_as_specified),
        cmocka_unit_test(damaged_edits_are_refused_or_give_a_bounded_block),
        cmocka_unit_test(a_frame_comes_back_loose_and_tightens_to_the_same_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
