/* Fails each allocation in turn while a layer is encoded or stored. The blocks must be the usual
 * ones, or the error be want of memory: never damage, which would make a writer pass over a sound
 * layer. */
#include "tests/unit/failing_heap.h"
#include "tests/unit/made_layer.h"

static struct made_layer base, next;
static struct encoded_layer stored, alone, following;

static int encode_all(void **state)
{
    (void)state;
    struct error error;
    struct archive *archive = made_archive_open();
    add_keys(&base, 0, 300, 2);
    add_keys(&next, 0, 30, 1);
    add_keys(&next, 30, 290, 2);
    assert_true(made_encode(&base, NULL, 1, &stored, &error));
    made_store(archive, &stored);
    assert_true(made_encode(&next, NULL, 1, &alone, &error));
    assert_true(made_encode(&next, archive, 1, &following, &error));
    assert_false(bytes_equal(buffer_bytes(alone.blocks), buffer_bytes(following.blocks)));
    made_archive_close(archive);
    return 0;
}

enum way { ALONE, WITH_BASE, RECODED };

static bool attempt(const void *context)
{
    enum way way = *(const enum way *)context;
    struct archive *archive = made_archive_open();
    if (way != ALONE)
        made_store(archive, &stored);
    struct encoded_layer encoded;
    struct error error;
    heap.armed = true;
    bool ok = way == RECODED ? made_recode(archive, &alone, &encoded, &error)
                             : made_encode(&next, way ? archive : NULL, 1, &encoded, &error);
    heap.armed = false;
    if (ok)
        assert_same_blocks(&encoded, way == ALONE ? &alone : &following);
    else if (error.fault != FAULT_NOMEM)
        give_up("%s\n", error.message);
    encoded_layer_clear(&encoded);
    made_archive_close(archive);
    return ok;
}

static void test_way(void **state)
{
    fail_each_allocation(attempt, *state);
}

/* It replaces its base, whose rows it then has to itself. */
static bool attempt_storing(const void *context)
{
    (void)context;
    struct archive *archive = made_archive_open();
    made_store(archive, &stored);
    struct build_record record;
    struct layer_record layer = {CONTENTS_DWARF, .blocks = (int64_t)following.block_count};
    struct error error;
    assert_true(archive_begin_write(archive, &error));
    assert_true(catalog_read(archive, &made_id, &record, &error));
    heap.armed = true;
    bool ok = store_layer(archive, &record, &layer, following.blocks, &error);
    heap.armed = false;
    if (!ok && error.fault != FAULT_NOMEM)
        give_up("%s\n", error.message);
    struct layer_reader reader = {0};
    assert_true(!ok || layer_reader_open(archive, &made_id, record.layers, NULL, &reader, &error));
    for (size_t i = 0; ok && i < following.block_count; i++) {
        struct bytes got;
        assert_true(layer_reader_stored(&reader, i, &got, &error));
        assert_int_equal(block_checksum(got), block_checksum(buffer_bytes(&following.blocks[i])));
    }
    layer_reader_close(&reader);
    assert_int_equal(archive_end_write(archive, ok, &error), ok);
    made_archive_close(archive);
    return ok;
}

TEST(storing)
{
    fail_each_allocation(attempt_storing, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        {"alone", test_way, .initial_state = &(enum way){ALONE}},
        {"with a base", test_way, .initial_state = &(enum way){WITH_BASE}},
        {"recoded", test_way, .initial_state = &(enum way){RECODED}},
        cmocka_unit_test(storing),
    };
    on_main_thread = true;
    stride = SANITIZED ? 5 : 1; /* there an attempt takes five times as long */
    return cmocka_run_group_tests(tests, encode_all, NULL);
}
