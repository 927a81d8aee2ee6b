/* Where a layer's blocks are cut and how its entries are numbered, alone and after a base. */
#include "tests/unit/made_layer.h"

#include "ingest/encode/cuts.h"
#include "ingest/encode/entry_numbers.h"

enum { ITEMS = 2000, TARGET = 100 };

static struct cut_item items[ITEMS];
static cut_list cuts;

static void fill_items(enum cut_kind kind)
{
    for (size_t i = 0; i < ITEMS; i++)
        items[i] = (struct cut_item){1, kind};
}

static bool is_cut(size_t item)
{
    for (size_t i = 0; i < cuts.count; i++)
        if (cuts.items[i] == item)
            return true;
    return false;
}

TEST(blocks_cover_all_items_and_are_bounded)
{
    for (int round = 0; round < 500; round++) {
        size_t count = round ? random_number(11) % ITEMS : 0;
        uint32_t heaviest = random_below(2) ? 1 : 1 + random_number(9), poor = random_below(101);
        for (size_t i = 0; i < count; i++) {
            items[i].weight = 1 + random_below(heaviest);
            items[i].kind = random_below(100) < poor ? CUT_POOR : CUT_GOOD;
            if (!random_below(200))
                items[i].kind = random_below(2) ? CUT_INHERITED : CUT_FORCED;
        }
        assert_true(cuts_choose(items, count, TARGET, &cuts));
        assert_true(cuts.items[0] == 0 && cuts.items[cuts_block_count(&cuts)] == count);
        for (size_t block = 0; block < cuts_block_count(&cuts); block++) {
            assert_true(cuts.items[block] < cuts.items[block + 1]);
            uint64_t weight = 0;
            for (size_t i = cuts.items[block] + 1; i < cuts.items[block + 1]; i++) {
                assert_int_not_equal(items[i].kind, CUT_FORCED);
                weight += items[i - 1].weight;
            }
            assert_in_range(weight, 0, TARGET * 9 / 4);
        }
    }
}

TEST(a_poor_cut_waits_for_a_good_one)
{
    fill_items(CUT_POOR);
    for (size_t i = 0; i < ITEMS; i += 30)
        items[i].kind = CUT_GOOD;
    assert_true(cuts_choose(items, ITEMS, TARGET, &cuts));
    assert_int_equal(cuts_block_count(&cuts), ITEMS / TARGET);
    for (size_t block = 0; block < cuts_block_count(&cuts); block++)
        assert_int_equal(cuts.items[block] % 30, 0);
}

TEST(inherited_cuts_stay_and_a_lost_one_is_made_again)
{
    fill_items(CUT_GOOD);
    for (size_t i = 90; i < ITEMS; i += 90)
        items[i].kind = i == 900 ? CUT_GOOD : CUT_INHERITED;
    assert_true(cuts_choose(items, ITEMS, TARGET, &cuts));
    assert_int_equal(cuts_block_count(&cuts), ITEMS / 90 + 1);
    for (size_t i = 0; i < ITEMS; i += 90)
        assert_true(is_cut(i) || (i == 900 && is_cut(i + 1)));
}

TEST(too_many_inherited_cuts_are_dropped)
{
    fill_items(CUT_INHERITED);
    items[1000].kind = CUT_FORCED;
    assert_true(cuts_choose(items, ITEMS, TARGET, &cuts));
    assert_int_equal(cuts_block_count(&cuts), ITEMS / TARGET);
    assert_true(is_cut(1000));
}

enum { KEY_STEP = 1000, BASE_COUNT = 600, BASE_END = KEY_STEP * BASE_COUNT };

static struct made_layer base, next;
static struct archive *archive;
static struct encoded_layer stored;
static struct error error;

/* The base's keys leave room between them. */
static int store_base(void **state)
{
    (void)state;
    base.count = next.count = 0;
    add_keys(&base, 0, BASE_END, KEY_STEP);
    archive = made_archive_open();
    assert_true(made_encode(&base, NULL, 1, &stored, &error));
    made_store(archive, &stored);
    return 0;
}

static int drop_base(void **state)
{
    (void)state;
    encoded_layer_clear(&stored);
    made_archive_close(archive);
    return 0;
}

static void assert_has_entry(struct layer_reader *layer, const struct made_layer *made, size_t rank,
                             uint32_t number)
{
    const struct function *entry = layer_reader_function(layer, number, &error);
    assert_non_null(entry);
    assert_string_equal(entry->name, made->names[rank]);
    assert_int_equal(entry->site_count, made->functions[rank].site_count);
    struct bytes path;
    assert_true(layer_reader_file(layer, entry->sites[2].file, &path, &error));
    assert_true(bytes_equal(path, bytes_of_string(made->paths[rank])));
    assert_int_equal(entry->sites[2].line, made->keys[rank] + 2);
    entry = layer_reader_function(layer, entry->sites[1].callee, &error);
    assert_string_equal(entry->name, made->names[0]);
}

/* Each function's address leads to its entry. */
static void assert_answers(const struct made_layer *made, const struct encoded_layer *encoded)
{
    struct layer_reader layer;
    assert_true(made_open(archive, encoded, &layer, &error));
    for (size_t i = 0; i < made->count; i++) {
        uint64_t address = made->stretches[i].start + 1;
        uint32_t number = directory_blocks_up_to(layer.directory, BLOCK_CODE, address) - 1;
        const struct code_block *block = layer_reader_block(&layer, BLOCK_CODE, number, &error);
        struct code_span span;
        struct code_stack stack;
        uint32_t row = code_block_seek(block, address - layer.directory->blocks[number].key);
        assert_true(code_block_row(block, row, &span, &stack));
        assert_true(stack.depth == 2 && stack.function_offset == 1);
        assert_has_entry(&layer, made, i, stack.function);
    }
    layer_reader_close(&layer);
}

/* The blocks hold the entries in order, under distinct numbers, and empty ones come last. */
static void assert_numbered(struct entry_list entries, const struct entry_blocks *blocks)
{
    assert_int_equal(blocks->by_name.count, blocks->ranges.count);
    size_t rank = 0;
    bool is_listed[MADE_MAX] = {0};
    for (size_t nth = 0; nth < blocks->by_name.count; nth++) {
        uint32_t block = blocks->by_name.items[nth];
        assert_true(block < blocks->ranges.count && !is_listed[block]);
        is_listed[block] = true;
        struct entry_range range = blocks->ranges.items[block];
        assert_int_equal(range.count ? range.first : entries.count, rank);
        bool is_taken[PACKED_SLOTS] = {0};
        for (; rank < range.first + range.count; rank++) {
            uint32_t number = entries.items[rank].number;
            assert_true(number / PACKED_SLOTS == block && !is_taken[number % PACKED_SLOTS]);
            is_taken[number % PACKED_SLOTS] = true;
        }
    }
    assert_int_equal(rank, entries.count);
}

struct numbering {
    size_t blocks, empty, kept;
    bool fits;
};

/* Number the functions of `next` after the base. */
static struct numbering number_next(void)
{
    struct layer_reader layer;
    struct entry_blocks files = {0}, functions = {0};
    struct layer_contents *contents = made_contents(&next);
    assert_true(made_open(archive, &stored, &layer, &error));
    assert_true(entries_number(contents->files, BLOCK_FILES, &layer, NULL, &files, &error));
    assert_true(
        entries_number(contents->functions, BLOCK_FUNCTIONS, &layer, &files, &functions, &error));
    assert_numbered(contents->files, &files);
    assert_numbered(contents->functions, &functions);
    struct numbering result = {functions.ranges.count,
                               .fits = entry_blocks_fit(&functions, next.count)};
    for (size_t i = 0; i < functions.ranges.count; i++)
        result.empty += !functions.ranges.items[i].count;
    for (size_t i = 0, k = 0; i < next.count; i++) {
        while (k + 1 < base.count && base.keys[k] < next.keys[i])
            k++;
        result.kept +=
            base.keys[k] == next.keys[i] && base.functions[k].number == next.functions[i].number;
    }
    assert_int_equal(functions.kept, result.kept);
    entry_blocks_clear(&files);
    entry_blocks_clear(&functions);
    layer_reader_close(&layer);
    return result;
}

static size_t base_blocks(void)
{
    return base.functions[base.count - 1].number / PACKED_SLOTS + 1;
}

static uint32_t first_key_of(uint32_t block)
{
    size_t rank = 0;
    while (base.functions[rank].number / PACKED_SLOTS < block)
        rank++;
    return base.keys[rank];
}

TEST(a_new_entry_takes_the_slot_of_one_that_has_gone)
{
    add_keys(&next, 0, 5 * KEY_STEP, KEY_STEP);
    add_keys(&next, 7 * KEY_STEP, 50 * KEY_STEP + 1, KEY_STEP);
    size_t added = next.count;
    next.keys[next.count++] = 50 * KEY_STEP + 1;
    add_keys(&next, 51 * KEY_STEP, BASE_END, KEY_STEP);
    struct numbering got = number_next();
    assert_true(got.fits && got.blocks == base_blocks() && got.kept == BASE_COUNT - 2);
    assert_int_equal(next.functions[added].number, base.functions[5].number);
}

TEST(what_overflows_goes_to_a_new_block)
{
    add_keys(&next, 0, 60, 1);
    add_keys(&next, KEY_STEP, BASE_END, KEY_STEP);
    struct numbering got = number_next();
    assert_true(got.fits && got.blocks == base_blocks() + 1 && !got.empty);
    assert_in_range(got.kept, BASE_COUNT - PACKED_SLOTS, BASE_COUNT - 1);
    assert_int_equal(next.functions[next.count - 1].number, base.functions[base.count - 1].number);
}

TEST(an_emptied_block_stays_until_it_is_used_again)
{
    add_keys(&next, 0, first_key_of(2), KEY_STEP);
    add_keys(&next, first_key_of(3), BASE_END, KEY_STEP);
    struct numbering got = number_next();
    assert_true(got.fits && got.blocks == base_blocks() && got.empty == 1);
    assert_int_equal(got.kept, next.count);

    add_keys(&next, BASE_END, BASE_END + PACKED_SLOTS, 1);
    got = number_next();
    assert_true(got.blocks == base_blocks() && !got.empty);
    assert_int_equal(next.functions[next.count - 1].number / PACKED_SLOTS, 2);
}

TEST(numbers_that_leave_many_holes_or_serve_few_do_not_fit)
{
    add_keys(&next, 0, BASE_END, 10 * KEY_STEP);
    struct numbering got = number_next();
    assert_true(!got.fits && got.kept == next.count);
    next.count = 0;
    add_keys(&next, 1, BASE_END, KEY_STEP);
    got = number_next();
    assert_true(!got.fits && !got.kept);
}

/* A run of keys goes, and a run of others comes. */
static void change_keys(void)
{
    uint32_t gone = random_below(BASE_END), gone_size = random_number(18);
    uint32_t added = random_below(base.count);
    next.count = 0;
    for (size_t i = 0; i < base.count; i++) {
        uint32_t key = base.keys[i], end = i + 1 < base.count ? base.keys[i + 1] : key + KEY_STEP;
        uint32_t size = i == added ? 1 + random_below(200) : 1 + !random_below(50);
        if (key - gone >= gone_size)
            add_keys(&next, key, MIN(end, key + size), 1);
    }
}

TEST(a_history_of_builds_gives_right_answers_by_any_way)
{
    size_t followed = 0;
    for (int round = 0; round < 25; round++) {
        change_keys();
        number_next();
        struct encoded_layer alone, recoded, threaded, encoded;
        assert_true(made_encode(&next, NULL, 1, &alone, &error));
        assert_true(made_recode(archive, &alone, &recoded, &error));
        assert_true(made_encode(&next, archive, 3, &threaded, &error));
        assert_true(made_encode(&next, archive, 1, &encoded, &error));
        assert_same_blocks(&recoded, &encoded);
        assert_same_blocks(&threaded, &encoded);
        assert_answers(&next, &alone);
        assert_answers(&next, &encoded);
        followed += !bytes_equal(buffer_bytes(alone.blocks), buffer_bytes(encoded.blocks));
        encoded_layer_clear(&alone);
        encoded_layer_clear(&recoded);
        encoded_layer_clear(&threaded);
        encoded_layer_clear(&stored);
        stored = encoded;
        made_store(archive, &stored);
        base = next;
    }
    assert_in_range(followed, 15, 25);
}

TEST(a_layer_may_be_empty)
{
    assert_int_equal(number_next().empty, base_blocks());
    struct encoded_layer encoded, recoded;
    assert_true(made_encode(&next, archive, 1, &encoded, &error));
    assert_int_equal(encoded.block_count, 2);
    assert_true(made_recode(archive, &encoded, &recoded, &error));
    assert_same_blocks(&recoded, &encoded);
    encoded_layer_clear(&encoded);
    encoded_layer_clear(&recoded);
}

#define WITH_BASE(test) cmocka_unit_test_setup_teardown(test, store_base, drop_base)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_cover_all_items_and_are_bounded),
        cmocka_unit_test(a_poor_cut_waits_for_a_good_one),
        cmocka_unit_test(inherited_cuts_stay_and_a_lost_one_is_made_again),
        cmocka_unit_test(too_many_inherited_cuts_are_dropped),
        WITH_BASE(a_new_entry_takes_the_slot_of_one_that_has_gone),
        WITH_BASE(what_overflows_goes_to_a_new_block),
        WITH_BASE(an_emptied_block_stays_until_it_is_used_again),
        WITH_BASE(numbers_that_leave_many_holes_or_serve_few_do_not_fit),
        WITH_BASE(a_history_of_builds_gives_right_answers_by_any_way),
        WITH_BASE(a_layer_may_be_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
