/* Fails each allocation of maps and backtraces in turn. The archive is made from this program. */
#include <stdio.h>
#include <unistd.h>

#include "tests/unit/failing_heap.h"

#include "ingest/ingest.h"
#include "tools/live/symlite_live.h"

static char archive[] = P_tmpdir "/symlite-map-allocation-XXXXXX";
static uint8_t *image;
static sqlite3_int64 image_size;
static struct symlite_process *own;
static uint64_t buffer[4096];

__attribute__((noinline)) static void captured(void)
{
    assert_non_null(symlite_capture(NULL, buffer, sizeof(buffer)));
    __asm__ volatile("");
}

static int set_up(void **state)
{
    (void)state;
    struct ingest_target *target;
    struct ingest_options options = {.threads = 1, .without_dwarf = true};
    struct ingest_result result;
    struct error error;
    sqlite3 *db;
    assert_false(unsetenv("SYMLITE_PATH") || sqlite3_config(SQLITE_CONFIG_LOOKASIDE, 0, 0) ||
                 close(mkstemp(archive)));
    assert_true(ingest_target_open(archive, &target, &error));
    assert_true(ingest_file(target, "/proc/self/exe", &options, &result, &error));
    ingest_target_close(target);
    assert_false(sqlite3_open(archive, &db));
    assert_non_null(image = sqlite3_serialize(db, "main", &image_size, 0));
    captured();
    return sqlite3_close(db) || symlite_process_open(0, NULL, NULL, 0, &own);
}

static int tear_down(void **state)
{
    (void)state;
    symlite_process_close(own);
    sqlite3_free(image);
    return unlink(archive);
}

/* Disarms the heap. */
static bool succeeds(enum symlite_status status)
{
    heap.armed = false;
    if (status && status != SYMLITE_NOMEM)
        give_up("%d, %s\n", status, symlite_error_message());
    return !status;
}

static enum symlite_status walk(struct symlite_map *map)
{
    struct symlite_capture *capture = (void *)buffer;
    struct symlite_backtrace *trace = NULL;
    struct symlite_result *result = NULL;
    enum symlite_status status =
        symlite_unwind(map, &capture->registers, symlite_capture_read, capture, 0, 2, &trace);
    status = status ?: symlite_backtrace_expand(trace, 0, 0, &result);
    if (!status) {
        assert_int_equal(trace->frame_count, 2);
        assert_string_equal(trace->frames[1].function ?: "", "set_up");
        assert_int_equal(result->ranges[0].count, 1);
        assert_string_equal(result->frames[0].function, "captured");
    }
    symlite_result_free(result);
    symlite_backtrace_free(trace);
    return status;
}

static enum symlite_status load(void *context, const struct symlite_module *module,
                                struct symlite **ret)
{
    (void)context, (void)module;
    return symlite_open_memory(image, (size_t)image_size, NULL, ret);
}

/* Once memory is back, the same map must answer. */
static bool attempt_filled_map(const void *context)
{
    (void)context;
    struct symlite_module module = *symlite_map_find(symlite_process_map(own), (uintptr_t)captured);
    module.flags = SYMLITE_NO_BIAS;
    struct symlite_map *map;
    heap.armed = true;
    if (!succeeds(symlite_map_create(NULL, NULL, &map)))
        return false;
    symlite_map_set_loader(map, load, NULL);
    heap.armed = true;
    bool ok = succeeds(symlite_map_set(map, &module, 1, NULL, 0) ?: walk(map));
    assert_true(succeeds(symlite_map_set(map, &module, 1, NULL, 0) ?: walk(map)));
    symlite_map_destroy(map);
    return ok;
}

static bool attempt_process(const void *context)
{
    (void)context;
    struct symlite_process *process = NULL;
    struct symlite_thread *threads = NULL;
    size_t count;
    heap.armed = true;
    enum symlite_status status =
        symlite_process_open(0, archive, NULL, SYMLITE_ARCHIVES_ONLY, &process);
    status = status ?: symlite_process_threads(process, &threads, &count);
    bool ok = succeeds(status ?: walk(symlite_process_map(process)));
    assert_false(process && walk(symlite_process_map(process)));
    symlite_process_close(process);
    free(threads);
    return ok;
}

TEST(test_filled_map)
{
    fail_each_allocation(attempt_filled_map, NULL);
}

TEST(test_process)
{
    fail_each_allocation(attempt_process, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_filled_map),
                                       cmocka_unit_test(test_process)};
    on_main_thread = true;
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
