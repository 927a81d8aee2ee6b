/* Fails each allocation in turn while a library that was loaded by dlopen() reads a binary. Its
 * host must get the whole answer or an error, and live. */
#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/unit/failing_heap.h"

#include "tools/dropins/perfetto.h"
#include "tools/live/symlite_live.h"

#define FROM(library, name) ((__typeof__(&(name)))dlsym(library, #name))

/* A build of fixtures/local_name.c, and where that function is. */
struct subject {
    char path[PATH_MAX];
    uint64_t runtime_address, file_address;
};

static struct subject linked, mini;
static char cache[] = P_tmpdir "/symlite-host-allocation-XXXXXX";
static void *perfetto, *live;

static void *load(const char *directory, const char *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", directory, name);
    void *library = dlopen(path, RTLD_NOW);
    assert_non_null(library);
    return library;
}

static void load_subject(const char *directory, const char *name, struct subject *ret)
{
    void *(*address)(void) = dlsym(load(directory, name, ret->path), "address_of_local_name");
    Dl_info info;
    assert_true(dladdr(address(), &info));
    ret->runtime_address = (uintptr_t)address();
    ret->file_address = ret->runtime_address - (uintptr_t)info.dli_fbase;
}

static int set_up(void **state)
{
    (void)state;
    char own[PATH_MAX], path[PATH_MAX];
    assert_non_null(realpath("/proc/self/exe", own));
    const char *directory = dirname(own);
    perfetto = load(directory, "../lib/libllvm_symbolizer_wrapper.so", path);
    live = load(directory, "../lib/libsymlite-live.so", path);
    load_subject(directory, "linked.so", &linked);
    load_subject(directory, "mini.so", &mini);
    return unsetenv("SYMLITE_PATH") || unsetenv("HOME") || unsetenv("XDG_CACHE_HOME");
}

static bool attempt_perfetto(const void *context)
{
    (void)context;
    __auto_type create = FROM(perfetto, LlvmSymbolizer_Create);
    __auto_type symbolize = FROM(perfetto, LlvmSymbolizer_Symbolize);
    heap.armed = true;
    LlvmSymbolizer *symbolizer = create();
    BatchSymbolizationResult result = symbolize(
        symbolizer, &(SymbolizationRequest){linked.path, UINT32_MAX, linked.file_address}, 1);
    heap.armed = false;
    if (result.num_errors && !strstr(result.errors[0].message, "memory"))
        give_up("%s\n", result.errors[0].message);
    bool answered = result.total_frames;
    if (answered) {
        const LlvmSymbolizedFrame *outer = &result.frames[result.total_frames - 1];
        assert_string_equal(outer->function_name, "local_name");
        assert_non_null(strstr(outer->file_name, "fixtures/local_name.c"));
    }
    FROM(perfetto, LlvmSymbolizer_FreeBatchSymbolizationResult)(result);
    FROM(perfetto, LlvmSymbolizer_Destroy)(symbolizer);
    return answered;
}

static void test_perfetto_without_a_cache(void **state)
{
    (void)state;
    fail_each_allocation(attempt_perfetto, NULL);
}

static void test_perfetto_with_a_warm_cache(void **state)
{
    (void)state;
    assert_non_null(mkdtemp(cache));
    setenv("XDG_CACHE_HOME", cache, 1);
    fail_each_allocation(attempt_perfetto, NULL);
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/symlite/cache.db", cache);
    assert_false(unlink(path) || rmdir(dirname(path)) || rmdir(cache));
}

/* After a failure the same question gets its answer: nothing was settled on too little. */
static bool attempt_live(const void *context)
{
    uint64_t runtime_address = ((const struct subject *)context)->runtime_address;
    __auto_type function_at = FROM(live, symlite_map_function);
    struct symlite_process *process;
    struct symlite_function function;
    assert_false(FROM(live, symlite_process_open)(0, NULL, NULL, SYMLITE_READ_DWARF, &process));
    struct symlite_map *map = FROM(live, symlite_process_map)(process);
    heap.armed = true;
    enum symlite_status status = function_at(map, runtime_address, &function);
    heap.armed = false;
    if (status && status != SYMLITE_NOMEM)
        give_up("%d, %s\n", status, FROM(live, symlite_error_message)());
    if (status)
        assert_false(function_at(map, runtime_address, &function));
    if (!function.name)
        give_up("no name, with %ld allocations left\n", heap.left);
    assert_string_equal(function.name, "local_name");
    FROM(live, symlite_process_close)(process);
    return !status;
}

static void test_live(void **state)
{
    (void)state;
    fail_each_allocation(attempt_live, &linked);
    fail_each_allocation(attempt_live, &mini);
}

static void *fail_first_call(void *ret_message)
{
    __auto_type open = FROM(live, symlite_open);
    __auto_type message = FROM(live, symlite_error_message);
    struct symlite *handle;
    on_main_thread = true;
    heap.left = heap.failures = 0;
    heap.armed = heap.for_good = true;
    if (open(NULL, NULL, &handle) == SYMLITE_NOMEM)
        snprintf(ret_message, PATH_MAX, "%s", message());
    heap.armed = false;
    return NULL;
}

static void test_a_thread_s_first_error_has_no_room(void **state)
{
    (void)state;
    char message[PATH_MAX] = "";
    pthread_t thread;
    assert_false(pthread_create(&thread, NULL, fail_first_call, message));
    assert_false(pthread_join(thread, NULL));
    assert_string_equal(message, "out of memory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_perfetto_without_a_cache),
        cmocka_unit_test(test_perfetto_with_a_warm_cache),
        cmocka_unit_test(test_live),
        cmocka_unit_test(test_a_thread_s_first_error_has_no_room),
    };
    on_main_thread = true;
    stride = SANITIZED ? 5 : 1; /* there an attempt takes five times as long */
    return cmocka_run_group_tests(tests, set_up, NULL);
}
