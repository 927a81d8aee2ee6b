/* What decides who comes first: sorting, painting, ranking names and choosing layers. */
#include "tests/unit/unit.h"

#include "ingest/model/names.h"
#include "ingest/spans.h"
#include "schema/archive/record.h"
#include "schema/base/sort.h"

static bool int_before(const int *a, const int *b)
{
    return *a < *b;
}

static int compare_ints(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

DEFINE_SORT(sort_ints, int, int_before)

TEST(sorting_equals_qsort)
{
    for (size_t count = 0; count < 600; count++) {
        int ours[600], shallow[600], plain[600];
        uint64_t limit = 1 + random_number(12);
        for (size_t i = 0; i < count; i++)
            ours[i] = shallow[i] = plain[i] = (int)(count % 5 ? random_below(limit) : count - i);
        sort_ints(ours, count);
        sort_ints_within(shallow, count, 1); /* reaches the heap sort */
        qsort(plain, count, sizeof(int), compare_ints);
        assert_memory_equal(ours, plain, count * sizeof(int));
        assert_memory_equal(shallow, plain, count * sizeof(int));
    }
}

TEST(painting_equals_a_byte_map)
{
    spans map = {0};
    for (int round = 0; round < 1000; round++) {
        struct span input[40];
        uint32_t plain[256] = {0}; /* the owner plus one */
        size_t count = random_below(40);
        for (size_t i = 0; i < count; i++) {
            uint64_t start = random_below(190);
            input[i] = (struct span){start, start + 1 + random_number(6), random_below(8)};
            for (uint64_t at = start; at < input[i].end; at++)
                plain[at] = MAX(plain[at], input[i].owner + 1);
        }
        assert_true(spans_paint(input, count, &map));
        size_t runs = 0;
        for (uint64_t at = 0; at < COUNT_OF(plain); at++) {
            const struct span *span = spans_find(&map, at);
            assert_int_equal(span ? span->owner + 1 : 0, plain[at]);
            runs += plain[at] && (!at || plain[at] != plain[at - 1]);
        }
        assert_int_equal(map.count, runs);
    }
    free(map.items);
}

TEST(names_rank_by_text_file_and_line)
{
    static struct names names;
    names_init(&names);
    uint32_t ids[5000];
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        uint8_t text[40];
        struct bytes bytes = {text, random_below(sizeof(text))};
        for (size_t k = 0; k < bytes.size; k++)
            text[k] = random_below(12) ? 'a' : 0xe9;
        uint32_t file = random_below(3), line = random_below(3);
        ids[i] = names_add(&names, bytes, file, line);
        assert_int_equal(names_add(&names, bytes, file, line), ids[i]);
        names_get(&names, ids[i])->rank = 1;
    }
    ranked_names list = {0};
    assert_true(names_collect(&names, &list) && names_rank(&list, 2));
    for (size_t i = 1; i < list.count; i++) {
        const struct name *a = list.items[i - 1], *b = list.items[i];
        assert_true((strcmp(a->text, b->text) ?: COMPARE(a->file, b->file) ?: COMPARE(a->line, b->line)) < 0);
    }
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_ptr_equal(list.items[names_get(&names, ids[i])->rank], names_get(&names, ids[i]));
    free(list.items);
    names_clear(&names);
}

TEST(a_layer_is_wanted_if_it_adds_or_renews)
{
    struct layer_record image = {CONTENTS_IMAGE, .ingester = 1};
    struct layer_record debug = {CONTENTS_DWARF | CONTENTS_SYMTAB, 10, .missing = 1, .ingester = 1};
    struct layer_record both = debug, whole = debug, newer = debug, poorer = debug;
    both.contents |= CONTENTS_IMAGE;
    whole.missing = 0;
    newer.ingester = poorer.ingester = 2;
    poorer.symbols = 9;
    assert_true(layer_covers(&both, &image) && layer_covers(&whole, &debug));
    assert_false(layer_covers(&debug, &image) || layer_covers(&debug, &whole));

    struct build_record record = {.layers = {debug, image}};
    assert_true(record_wants(&record, &debug, false));
    record.layer_count = 1;
    assert_true(record_wants(&record, &image, false));
    record.layer_count = 2;
    assert_false(record_wants(&record, &both, false));
    assert_true(record_wants(&record, &debug, true));
    assert_true(record_wants(&record, &whole, false));
    assert_true(record_wants(&record, &newer, false));
    assert_false(record_wants(&record, &poorer, true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_equals_qsort),
        cmocka_unit_test(painting_equals_a_byte_map),
        cmocka_unit_test(names_rank_by_text_file_and_line),
        cmocka_unit_test(a_layer_is_wanted_if_it_adds_or_renews),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
