/* warm_symlite PASSES WAY ARCHIVE BINARY LIBRARY_DIRECTORY < ADDRESSES
 *
 * Symbolizes one batch several times, and prints the seconds and the frames of each pass. WAY is
 *   perfetto  through Perfetto's ABI
 *   threads   the same on two threads at once, each with a symbolizer and the whole batch
 *   join      by a SQL join. Each line also has the seconds of the same join over constants,
 *             which runs in turn with it
 *   slices    the same, but the addresses are cut into equal batches, one for each pass */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/bench/constants.h"
#include "tools/dropins/perfetto.h"

struct batch {
    SymbolizationRequest *requests;
    uint32_t count;
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + ((double)time.tv_nsec / 1e9);
}

static struct batch read_batch(const char *binary)
{
    struct batch batch = {0};
    char line[64];
    for (size_t room = 0; fgets(line, sizeof(line), stdin); batch.count++) {
        if (batch.count == room) {
            room = (2 * room) + 1024;
            batch.requests = reallocarray(batch.requests, room, sizeof(*batch.requests));
            if (!batch.requests)
                err(1, "the batch");
        }
        batch.requests[batch.count] =
            (SymbolizationRequest){binary, (uint32_t)strlen(binary), strtoull(line, NULL, 16)};
    }
    return batch;
}

#define ENTRY(library, name) ((__typeof__(name) *)dlsym(library, #name))

struct client {
    void *library;
    LlvmSymbolizer *symbolizer;
    struct batch batch;
    size_t frames;
};

static void *perfetto_pass(void *context)
{
    struct client *client = context;
    BatchSymbolizationResult result = ENTRY(client->library, LlvmSymbolizer_Symbolize)(
        client->symbolizer, client->batch.requests, client->batch.count);
    if (result.num_errors)
        errx(1, "%s", result.errors[0].message);
    client->frames = result.total_frames;
    ENTRY(client->library, LlvmSymbolizer_FreeBatchSymbolizationResult)(result);
    return NULL;
}

static void run_perfetto(long passes, const char *path, struct batch batch, int on_two_threads)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        errx(1, "%s", dlerror());
    struct client own = {library, ENTRY(library, LlvmSymbolizer_Create)(), batch, 0}, other = own;
    other.symbolizer = ENTRY(library, LlvmSymbolizer_Create)();
    for (; passes > 0; passes--) {
        double start = now();
        pthread_t thread;
        if (on_two_threads && pthread_create(&thread, NULL, perfetto_pass, &other))
            errx(1, "cannot start a thread");
        perfetto_pass(&own);
        if (on_two_threads)
            pthread_join(thread, NULL);
        printf("%.6f %zu\n", now() - start, own.frames + other.frames);
    }
    ENTRY(library, LlvmSymbolizer_Destroy)(own.symbolizer);
    ENTRY(library, LlvmSymbolizer_Destroy)(other.symbolizer);
}

static void check(sqlite3 *db, int status)
{
    if (status != SQLITE_OK && status != SQLITE_ROW && status != SQLITE_DONE)
        errx(1, "%s", sqlite3_errmsg(db));
}

/* The archive, with an empty table `samples`. */
static sqlite3 *open_samples(const char *archive, const char *extension)
{
    sqlite3 *db;
    if (sqlite3_open_v2(archive, &db, SQLITE_OPEN_READONLY, NULL))
        errx(1, "%s: %s", archive, sqlite3_errmsg(db));
    check(db, sqlite3_enable_load_extension(db, 1));
    if (sqlite3_load_extension(db, extension, NULL, NULL))
        errx(1, "cannot load %s", extension);
    check(db, constants_register(db));
    check(db, sqlite3_exec(db,
                           "PRAGMA temp_store = MEMORY;"
                           "CREATE TEMP TABLE samples(build_id, addr, frames)",
                           NULL, NULL, NULL));
    return db;
}

/* Make the batch, in its drawn order, the rows of `samples`. */
static void fill_samples(sqlite3 *db, struct batch batch)
{
    sqlite3_stmt *insert;
    check(db, sqlite3_exec(db, "BEGIN; DELETE FROM samples", NULL, NULL, NULL));
    check(db,
          sqlite3_prepare_v2(db, "INSERT INTO samples SELECT build_id, ?, 0 FROM symlite_builds",
                             -1, &insert, NULL));
    for (size_t i = 0; i < batch.count; i++) {
        check(db, sqlite3_bind_int64(insert, 1, (sqlite3_int64)batch.requests[i].address));
        check(db, sqlite3_step(insert));
        check(db, sqlite3_reset(insert));
    }
    check(db, sqlite3_finalize(insert));
    check(db, sqlite3_exec(db, "COMMIT", NULL, NULL, NULL));
}

/* Gives the first column. */
static long long run_query(sqlite3 *db, const char *sql, double *ret_seconds)
{
    double start = now();
    sqlite3_stmt *query;
    check(db, sqlite3_prepare_v2(db, sql, -1, &query, NULL));
    check(db, sqlite3_step(query));
    long long first = sqlite3_column_int64(query, 0);
    check(db, sqlite3_finalize(query));
    *ret_seconds = now() - start;
    return first;
}

#define JOIN "SELECT count(*), count(f.function), count(f.file), sum(f.line) FROM samples JOIN "

static void run_join(long passes, sqlite3 *db, struct batch batch, int is_sliced)
{
    uint32_t count = is_sliced ? batch.count / (uint32_t)passes : batch.count;
    for (long pass = 0; pass < passes; pass++) {
        double seconds, floor, unused;
        int is_new = is_sliced || !pass;
        if (is_new)
            fill_samples(db, (struct batch){batch.requests + (pass * count), count});
        long long frames = run_query(db, JOIN "symbolize(build_id, addr) AS f", &seconds);
        if (is_new)
            run_query(
                db,
                "UPDATE samples SET frames = (SELECT max(count(*), count(function), count(file))"
                " FROM symbolize(build_id, addr))",
                &unused);
        if (run_query(db, JOIN "constants(build_id, frames) AS f", &floor) != frames)
            errx(1, "the join over constants has another number of rows");
        printf("%.6f %lld %.6f\n", seconds, frames, floor);
    }
    sqlite3_close(db);
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(2, "usage: warm_symlite PASSES WAY ARCHIVE BINARY LIBRARY_DIRECTORY < ADDRESSES");
    long passes = strtol(argv[1], NULL, 10);
    if (passes < 1)
        errx(2, "PASSES must be at least 1");
    int is_sliced = !strcmp(argv[2], "slices"), is_join = is_sliced || !strcmp(argv[2], "join");
    char *library;
    if (asprintf(&library, "%s/%s", argv[5],
                 is_join ? "symlite.so" : "libllvm_symbolizer_wrapper.so") < 0 ||
        (!is_join && setenv("SYMLITE_PATH", argv[3], 1)))
        err(1, "cannot start");
    struct batch batch = read_batch(argv[4]);
    if (is_join)
        run_join(passes, open_samples(argv[3], library), batch, is_sliced);
    else
        run_perfetto(passes, library, batch, !strcmp(argv[2], "threads"));
    free(batch.requests);
    free(library);
    return 0;
}
