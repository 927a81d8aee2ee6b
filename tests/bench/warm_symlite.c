/* warm_symlite PASSES ARCHIVE BUILD_ID [EXTENSION] < ADDRESSES
 *
 * Symbolizes one batch several times: through the C API, or, given the extension, by a SQL join.
 * Prints the seconds and the frames of each pass. */
#include <err.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ext/symlite.h"

struct batch {
    struct symlite_request *requests;
    size_t count;
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + ((double)time.tv_nsec / 1e9);
}

static struct batch read_batch(const struct symlite_build_id *id)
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
            (struct symlite_request){id->data, id->size, strtoull(line, NULL, 16)};
    }
    return batch;
}

static size_t api_pass(struct symlite *handle, struct batch batch)
{
    struct symlite_result *result;
    if (symlite_symbolize(handle, batch.requests, batch.count, SYMLITE_NO_LINKAGE_NAME, &result))
        errx(1, "%s", symlite_error_message());
    if (result->error_count)
        errx(1, "%s", result->errors[0].message);
    size_t frames = result->frame_count;
    symlite_result_free(result);
    return frames;
}

static void check(sqlite3 *db, int status)
{
    if (status != SQLITE_OK && status != SQLITE_ROW && status != SQLITE_DONE)
        errx(1, "%s", sqlite3_errmsg(db));
}

/* The archive, with the batch in its drawn order as the table `samples`. */
static sqlite3 *open_samples(const char *archive, const char *extension, struct batch batch)
{
    sqlite3 *db;
    sqlite3_stmt *insert;
    if (sqlite3_open_v2(archive, &db, SQLITE_OPEN_READONLY, NULL))
        errx(1, "%s: %s", archive, sqlite3_errmsg(db));
    check(db, sqlite3_enable_load_extension(db, 1));
    if (sqlite3_load_extension(db, extension, NULL, NULL))
        errx(1, "cannot load %s", extension);
    check(db, sqlite3_exec(db,
                           "PRAGMA temp_store = MEMORY; BEGIN;"
                           "CREATE TEMP TABLE samples(build_id, addr)",
                           NULL, NULL, NULL));
    check(db, sqlite3_prepare_v2(db, "INSERT INTO samples VALUES (?, ?)", -1, &insert, NULL));
    for (size_t i = 0; i < batch.count; i++) {
        const struct symlite_request *request = &batch.requests[i];
        check(db, sqlite3_bind_blob64(insert, 1, request->build_id, request->build_id_size, NULL));
        check(db, sqlite3_bind_int64(insert, 2, (sqlite3_int64)request->address));
        check(db, sqlite3_step(insert));
        check(db, sqlite3_reset(insert));
    }
    check(db, sqlite3_finalize(insert));
    check(db, sqlite3_exec(db, "COMMIT", NULL, NULL, NULL));
    return db;
}

static size_t sql_pass(sqlite3 *db)
{
    sqlite3_stmt *join;
    check(db, sqlite3_prepare_v2(db,
                                 "SELECT count(*), count(f.function), count(f.file), sum(f.line) "
                                 "FROM samples JOIN symbolize(build_id, addr) AS f",
                                 -1, &join, NULL));
    check(db, sqlite3_step(join));
    size_t frames = (size_t)sqlite3_column_int64(join, 0);
    check(db, sqlite3_finalize(join));
    return frames;
}

int main(int argc, char **argv)
{
    if (argc != 4 && argc != 5)
        errx(2, "usage: warm_symlite PASSES ARCHIVE BUILD_ID [EXTENSION] < ADDRESSES");
    struct symlite *handle;
    struct symlite_build_id id;
    if (symlite_open(argv[2], NULL, &handle) || symlite_find_build(handle, argv[3], 0, &id))
        errx(1, "%s", symlite_error_message());
    struct batch batch = read_batch(&id);
    sqlite3 *db = argc == 5 ? open_samples(argv[2], argv[4], batch) : NULL;
    for (long passes = strtol(argv[1], NULL, 10); passes > 0; passes--) {
        double start = now();
        size_t frames = db ? sql_pass(db) : api_pass(handle, batch);
        printf("%.6f %zu\n", now() - start, frames);
    }
    sqlite3_close(db);
    symlite_close(handle);
    free(batch.requests);
    return 0;
}
