/* Fails each allocation in turn: the extension's, SQLite's, zstd's and the C library's, which all
 * come through malloc. The archive is made from this program itself. */
#include <dlfcn.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

#include "ext/include/symlite_unwind.h"
#include "ingest/ingest.h"
#include "tests/unit/failing_heap.h"

#define MANGLED "_ZN5space6markedEv"
#define DEMANGLED "space::marked()"
#define TIMES_4(text) text text text text
#define TIMES_1024(text) TIMES_4(TIMES_4(TIMES_4(TIMES_4(TIMES_4(text)))))

void marked(void) __asm__(MANGLED);
void marked(void)
{
    heap.left = 1;
}

/* A name this long is demangled on a thread of its own. */
void long_named(void) __asm__("_Z1024" TIMES_1024("x") "v");
void long_named(void)
{
    heap.left = 2;
}

static inline __attribute__((always_inline)) void inlined_once(void)
{
    heap.left = 3;
}

__attribute__((used, retain)) void with_inlined(void)
{
    inlined_once();
}

enum { PATH_SIZE = 4096 };
static char directory[] = P_tmpdir "/symlite-allocation-XXXXXX";
static char archive[PATH_SIZE], extension[PATH_SIZE], id[BUILD_ID_HEX_SIZE];
static uint64_t bias;

static int64_t address_of(void (*function)(void))
{
    return (int64_t)((uintptr_t)function - bias);
}

static int make_archive(void **state)
{
    (void)state;
    char program[PATH_SIZE - 32];
    assert_true(mkdtemp(directory) && realpath("/proc/self/exe", extension));
    snprintf(program, sizeof(program), "%.4000s", extension);
    snprintf(extension, sizeof(extension), "%s/../lib/symlite.so", dirname(program));
    snprintf(archive, sizeof(archive), "%s/symbols.db", directory);
    struct link_map *map;
    assert_false(dlinfo(dlopen(NULL, RTLD_NOW), RTLD_DI_LINKMAP, &map));
    bias = map->l_addr;
    /* The dynamic linker's allocations are not under test, and it keeps some for good. */
    WITH_SANITIZER(__lsan_disable());
    assert_non_null(dlopen(extension, RTLD_NOW | RTLD_GLOBAL));
    WITH_SANITIZER(__lsan_enable());
    assert_false(sqlite3_config(SQLITE_CONFIG_LOOKASIDE, 0, 0));

    struct ingest_target *target;
    struct ingest_options options = {.threads = 1};
    struct ingest_result result;
    struct error error;
    assert_true(ingest_target_open(archive, &target, &error));
    assert_true(ingest_file(target, "/proc/self/exe", &options, &result, &error));
    ingest_target_close(target);
    build_id_format(&result.record.id, id);
    return 0;
}

static int remove_archive(void **state)
{
    (void)state;
    return unlink(archive) || rmdir(directory);
}

/* The statement's one value must be `expected`, unless it fails for want of memory. */
static bool ask(sqlite3 *db, const char *sql, const char *expected, bool armed)
{
    sqlite3_stmt *query = NULL;
    heap.armed = armed;
    int code = sqlite3_prepare_v2(db, sql, -1, &query, NULL);
    heap.armed = false;
    if (code == SQLITE_OK) {
        sqlite3_bind_text(query, 1, id, -1, SQLITE_STATIC);
        sqlite3_bind_int64(query, 2, address_of(marked));
        sqlite3_bind_int64(query, 3, address_of(long_named));
        heap.armed = armed;
        code = sqlite3_step(query);
        heap.armed = false;
    }
    if (code == SQLITE_ROW)
        assert_string_equal((const char *)sqlite3_column_text(query, 0) ?: "NULL", expected);
    else if (code != SQLITE_NOMEM)
        give_up("%s: %d, %s\n", sql, code, sqlite3_errmsg(db));
    sqlite3_finalize(query);
    return code == SQLITE_ROW;
}

static sqlite3 *open_host(const char *path)
{
    sqlite3 *db;
    assert_false(sqlite3_open(path, &db) || sqlite3_enable_load_extension(db, 1));
    return db;
}

static bool attempt_loading(const void *context)
{
    (void)context;
    sqlite3 *db = open_host(":memory:");
    heap.armed = true;
    bool ok = !sqlite3_load_extension(db, extension, NULL, NULL);
    heap.armed = false;
    if (!ok)
        assert_false(sqlite3_load_extension(db, extension, NULL, NULL));
    assert_true(ask(db, "SELECT function FROM symbolize(?1, ?2)", DEMANGLED, false));
    assert_false(sqlite3_close(db));
    return ok;
}

static void test_loading(void **state)
{
    (void)state;
    setenv("SYMLITE_PATH", directory, 1);
    fail_each_allocation(attempt_loading, NULL);
}

struct question {
    const char *sql, *expected;
    enum { IN_MAIN, ON_PATH, NOWHERE } archive;
};

/* Once memory is back, the same connection must answer. */
static bool attempt_question(const void *context)
{
    const struct question *question = context;
    sqlite3 *db = open_host(question->archive == IN_MAIN ? archive : ":memory:");
    assert_false(sqlite3_load_extension(db, extension, NULL, NULL));
    bool ok = ask(db, question->sql, question->expected, true);
    assert_true(ask(db, question->sql, question->expected, false));
    assert_false(sqlite3_close(db));
    return ok;
}

static void test_question(void **state)
{
    const struct question *question = *state;
    setenv("SYMLITE_PATH", question->archive == ON_PATH ? directory : "", 1);
    fail_each_allocation(attempt_question, question);
}

static void test_sym_open(void **state)
{
    char sql[2 * PATH_SIZE];
    snprintf(sql, sizeof(sql), "SELECT iif(sym_open('%s') IS 'no', 0, sym_status(?1, ?2))",
             archive);
    *state = &(struct question){sql, "ok", NOWHERE};
    test_question(state);
    *state = NULL;
}

static void check_batch(const struct symlite_result *result)
{
    assert_int_equal(result->error_count, 1);
    assert_int_equal(result->errors[0].request, 1);
    assert_int_equal(result->errors[0].status, SYMLITE_UNKNOWN_BUILD);
    assert_int_equal(result->ranges[0].count, 1);
    assert_int_equal(result->ranges[2].count, 1);
    const struct symlite_frame *frame = &result->frames[result->ranges[0].offset];
    assert_string_equal(frame->function, DEMANGLED);
    assert_string_equal(basename((char *)frame->file), "test_allocation.c");
    assert_string_equal(result->frames[result->ranges[2].offset].function, TIMES_1024("x") "()");
}

static bool attempt_library(const void *context)
{
    (void)context;
    struct symlite *handle = NULL;
    struct symlite_result *result = NULL;
    struct symlite_build_id found = {0};
    heap.armed = true;
    enum symlite_status status = symlite_open(archive, NULL, &handle);
    status = status ?: symlite_find_build(handle, "test_allocation", 0, &found);
    const struct symlite_request requests[] = {{found.data, found.size, address_of(marked)},
                                               {"0123", SYMLITE_TEXT, 0},
                                               {id, SYMLITE_TEXT, address_of(long_named)}};
    status = status ?: symlite_symbolize(handle, requests, COUNT_OF(requests), 0, &result);
    heap.armed = false;
    if (status && status != SYMLITE_NOMEM)
        give_up("%d, %s\n", status, symlite_error_message());
    if (status && found.size)
        assert_false(symlite_symbolize(handle, requests, COUNT_OF(requests), 0, &result));
    if (result)
        check_batch(result);
    symlite_result_free(result);
    symlite_close(handle);
    return !status;
}

static void test_library(void **state)
{
    (void)state;
    setenv("SYMLITE_PATH", "", 1);
    fail_each_allocation(attempt_library, NULL);
}

static bool attempt_recipe(const void *context)
{
    (void)context;
    struct symlite *handle;
    struct symlite_recipe *recipe = NULL;
    const struct symlite_request request = {id, SYMLITE_TEXT, address_of(marked)};
    assert_false(symlite_open(archive, NULL, &handle));
    heap.armed = true;
    enum symlite_status status = symlite_find_recipe(handle, &request, &recipe);
    heap.armed = false;
    if (status)
        assert_true(status == SYMLITE_NOMEM && !symlite_find_recipe(handle, &request, &recipe));
    assert_true(recipe && recipe->function_start == request.address);
    symlite_recipe_free(recipe);
    symlite_close(handle);
    return !status;
}

static void test_recipe(void **state)
{
    (void)state;
    fail_each_allocation(attempt_recipe, NULL);
}

#define QUESTION(title, ...)                                                                       \
    {                                                                                              \
        title, test_question, .initial_state = &(struct question){__VA_ARGS__},                    \
    }

int main(void)
{
    const char *frame = "SELECT function || ' ' || linkage_name || ' ' || substr(file, -17)"
                        " FROM symbolize(?1, ?2)";
    const char *right = DEMANGLED " " MANGLED " test_allocation.c";
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_loading),
        QUESTION("symbolize", frame, right, IN_MAIN),
        QUESTION("symbolize on the path", frame, right, ON_PATH),
        QUESTION("long name", "SELECT function FROM symbolize(?1, printf('0x%x', ?3))",
                 TIMES_1024("x") "()", IN_MAIN),
        QUESTION("sym_status", "SELECT sym_status(?1, ?2) || ' ' || sym_status('0123', 0)",
                 "ok unknown-build", IN_MAIN),
        QUESTION("sym_from_name", "SELECT sym_from_name(?1, '" MANGLED "+3') - ?2", "3", IN_MAIN),
        QUESTION("sym_from_offset", "SELECT sym_from_offset(?1, 5) - sym_from_offset(?1, 0)", "5",
                 IN_MAIN),
        QUESTION(
            "sym_builds",
            "SELECT (build_id = ?1) || has_lines || path || substr(archive, -11) FROM sym_builds",
            "11/proc/self/exe/symbols.db", ON_PATH),
        QUESTION("sym_symbols by name",
                 "SELECT name || (addr - ?2) || substr(file, -2) FROM sym_symbols(?1, 'marked')",
                 DEMANGLED "0.c", IN_MAIN),
        QUESTION("sym_symbols by address", "SELECT name FROM sym_symbols(?1) WHERE addr = ?2",
                 DEMANGLED, IN_MAIN),
        QUESTION("a variable", "SELECT kind || substr(file, -2) FROM sym_symbols(?1, 'bias')",
                 "data.c", IN_MAIN),
        QUESTION("sym_lines",
                 "SELECT function || (end_addr - ?2) || substr(file, -2)"
                 " FROM sym_lines(?1, ?2, ?2 + 1)",
                 DEMANGLED "1.c", IN_MAIN),
        QUESTION("sym_inlines",
                 "SELECT caller || level || substr(call_file, -2)"
                 " FROM sym_inlines(?1, 'inlined_once')",
                 "with_inlined1.c", IN_MAIN),
        QUESTION("sym_unwind",
                 "SELECT (function_start - ?2) || (build = ?1) || (cfa LIKE '%sp+_')"
                 " FROM sym_unwind(?1, ?2)",
                 "011", IN_MAIN),
        cmocka_unit_test(test_recipe),
        cmocka_unit_test(test_sym_open),
        cmocka_unit_test(test_library),
    };
    on_main_thread = true;
    return cmocka_run_group_tests(tests, make_archive, remove_archive);
}
