/* A whole archive: as a connection's own database through SQL, and as a file through the C API. */
#include <stdio.h>
#include <unistd.h>

#include "ext/include/symlite.h"
#include "schema/base/vec.h"
#include "tests/fuzz/harness.h"

static char path[] = P_tmpdir "/symlite-fuzz-XXXXXX";

/* A changed header can put the database in WAL mode. */
static void remove_beside(void)
{
    static const char *const suffixes[] = {"-wal", "-shm"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char name[sizeof(path) + 8];
        snprintf(name, sizeof(name), "%s%s", path, suffixes[i]);
        unlink(name);
    }
}

static void remove_file(void)
{
    unlink(path);
}

static void write_file(const uint8_t *data, size_t size)
{
    static int descriptor = -1;
    if (descriptor < 0)
        require((descriptor = mkstemp(path)) >= 0 && !atexit(remove_file));
    require(pwrite(descriptor, data, size, 0) == (ssize_t)size);
    require(!ftruncate(descriptor, (off_t)size));
}

static void ask_the_library(void)
{
    struct symlite_options options = {sizeof(options), SYMLITE_IGNORE_PATH, 0};
    struct symlite *handle;
    if (symlite_open(path, &options, &handle))
        return;
    struct symlite_build_id id;
    symlite_find_build(handle, "prog", 0, &id);
    symlite_find_build(handle, "5eed", 0, &id);
    struct symlite_request requests[8];
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        requests[i] = (struct symlite_request){SEED_ID, SYMLITE_TEXT, 0x1000 + 23 * i};
    struct symlite_result *result = NULL;
    symlite_symbolize(handle, requests, COUNT_OF(requests), 0, &result);
    symlite_result_free(result);
    symlite_close(handle);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct archive *host = host_open();
    uint8_t *copy = exact_copy((struct bytes){data, size});
    sqlite3_int64 length = (sqlite3_int64)size;
    if (!sqlite3_deserialize(host->db, "main", copy, length, length, SQLITE_DESERIALIZE_READONLY) &&
        drain(host, "SELECT 1 FROM sqlite_master", (struct bytes){0})) {
        ask_about_blocks(host);
        drain(host, "SELECT sym_status(?1 || '0000', 0x1001), sym_status('go/id', 0x1001)",
              bytes_of_string(SEED_ID));
        drain(host, "SELECT * FROM sym_builds", (struct bytes){0});
    }
    host_close(host);
    free(copy);

    write_file(data, size);
    ask_the_library();
    remove_beside();
    return 0;
}
