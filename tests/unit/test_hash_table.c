/* The hash table, against a plain array that says which keys are in it. */
#include "tests/unit/unit.h"

#include "schema/base/hash.h"
#include "schema/base/hash_table.h"

enum { KEYS = 600, STEPS = 40000 };

struct pair {
    uint32_t key;
    uint64_t value;
};

typedef HASH_TABLE(struct pair) pair_table;

static bool has_key(const struct pair *pair, uint32_t key)
{
    return pair->key == key;
}

static void assert_holds(const pair_table *table, uint64_t (*hash)(uint32_t),
                         const uint64_t *values)
{
    size_t count = 0;
    for (uint32_t key = 0; key < KEYS; key++) {
        const struct pair *pair = hash_table_find(table, hash(key), has_key, key);
        assert_int_equal(pair ? pair->value : 0, values[key]);
        count += values[key] != 0;
    }
    assert_int_equal(table->count, count);
}

/* The range of keys widens, so that there are removals at each capacity. */
static void add_and_remove(uint64_t (*hash)(uint32_t))
{
    pair_table table = {0};
    uint64_t values[KEYS] = {0};
    for (uint32_t step = 0; step < STEPS; step++) {
        uint32_t key = random_below(1 + step * KEYS / STEPS);
        struct pair *pair = hash_table_find(&table, hash(key), has_key, key);
        assert_int_equal(pair ? pair->value : 0, values[key]);
        values[key] = pair ? 0 : random_bits();
        if (pair)
            hash_table_remove(&table, pair);
        else
            assert_non_null(hash_table_add(&table, hash(key), (struct pair){key, values[key]}));
        if (step % 500 == 0)
            assert_holds(&table, hash, values);
    }
    assert_holds(&table, hash, values);
    hash_table_clear(&table);
    assert_holds(&table, hash, (uint64_t[KEYS]){0});
}

static uint64_t spread(uint32_t key)
{
    return hash_mix(0, key);
}

static uint64_t always_zero(uint32_t key)
{
    (void)key;
    return 0;
}

/* The last four slots and the first four, at any capacity. */
static uint64_t around_the_end(uint32_t key)
{
    return (uint64_t)(key % 8) - 4;
}

TEST(entries_come_and_go)
{
    add_and_remove(spread);
}

TEST(equal_hashes_are_told_apart)
{
    add_and_remove(always_zero);
}

TEST(runs_wrap_around)
{
    add_and_remove(around_the_end);
}

TEST(distance_counts_the_entries_passed)
{
    pair_table table = {0};
    for (uint32_t key = 0; key < 10; key++) {
        const struct pair *pair = hash_table_add(&table, UINT64_MAX, (struct pair){key, 1});
        assert_int_equal(hash_table_distance(&table, pair), key);
    }
    hash_table_clear(&table);
}

TEST(removal_makes_room)
{
    pair_table table = {0};
    size_t first_size = 0;
    for (uint32_t key = 0; key < STEPS; key++) {
        struct pair *pair = hash_table_add(&table, spread(key), (struct pair){key, 1});
        first_size = first_size ?: hash_table_size(&table);
        hash_table_remove(&table, pair);
    }
    assert_int_equal(hash_table_size(&table), first_size);
    hash_table_clear(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_come_and_go), cmocka_unit_test(equal_hashes_are_told_apart),
        cmocka_unit_test(runs_wrap_around),    cmocka_unit_test(distance_counts_the_entries_passed),
        cmocka_unit_test(removal_makes_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
