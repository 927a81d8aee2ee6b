#include "tests/fuzz/recording.h"

#include <elf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ingest/traces/import.h"
#include "schema/trace_tables.h"

static bool find_id(void *context, struct build_id *id, bool *ret_known, struct error *error)
{
    (void)context, (void)error;
    *ret_known = id->data[0] & 1;
    return true;
}

static bool find_path(void *context, const char *path, struct build_id *ret, struct error *error)
{
    (void)context, (void)error;
    *ret = (struct build_id){strlen(path) % 2, {1}};
    return true;
}

static bool from_offset(void *context, const struct build_id *id, uint64_t offset, bool *ret_known,
                        uint64_t *ret, struct error *error)
{
    (void)context, (void)id, (void)error;
    *ret_known = offset < 0x100000;
    *ret = offset;
    return true;
}

static bool from_name(void *context, const struct build_id *id, const char *name, bool *ret_known,
                      uint64_t *ret, struct error *error)
{
    return from_offset(context, id, strlen(name) << 12, ret_known, ret, error);
}

static bool segments(void *context, const struct build_id *id, segment_list *ret,
                     bool *ret_true_offsets, struct error *error)
{
    (void)context, (void)id;
    *ret_true_offsets = true;
    return (vec_push(ret, (struct segment){0, 0, 0x1000, 0x1000, PF_R, 0x1000}) &&
            vec_push(ret, (struct segment){0x1000, 0x1000, 0x9000, 0x9000, PF_R | PF_X, 0x1000})) ||
           fail_nomem(error);
}

static void check_references(sqlite3 *db)
{
    struct error error;
    sqlite3_stmt *broken = trace_db_prepare(
        db,
        "SELECT 1 FROM samples WHERE stack_id NOT IN (SELECT id FROM stacks)"
        " OR event_id NOT IN (SELECT id FROM events) OR hits < 0"
        " UNION ALL SELECT 1 FROM stacks WHERE caller_id >= id"
        " OR ifnull(location_id, 0) NOT IN (SELECT id FROM locations)"
        " UNION ALL SELECT 1 FROM locations WHERE module_id NOT IN (SELECT id FROM modules)"
        " AND module_id IS NOT NULL UNION ALL SELECT 1 FROM ranges WHERE end_addr <= start_addr",
        &error);
    if (!broken || sqlite3_step(broken) != SQLITE_DONE)
        abort();
    sqlite3_finalize(broken);
}

void import_recording(const uint8_t *data, size_t size)
{
    struct import_options options = {{NULL, find_id, find_path, from_offset, from_name, segments},
                                     .exe = {1, {1}},
                                     .exe_name = "program",
                                     .jit_directory = "/nonexistent",
                                     .totals_only = size % 2};
    int file = memfd_create("recording", MFD_CLOEXEC);
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    sqlite3 *db;
    struct error error = {0};
    if (file < 0 || write(file, data, size) != (ssize_t)size ||
        !trace_db_open(NULL, true, &db, &error))
        abort();
    struct import_result result;
    if (trace_import(db, path, &options, &result, &error))
        check_references(db);
    else if (!error.fault || !error.message[0])
        abort();
    sqlite3_close(db);
    close(file);
}
