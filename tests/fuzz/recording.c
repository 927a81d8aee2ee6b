#include "tests/fuzz/recording.h"

#include <elf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ingest/traces/import.h"
#include "schema/traces/trace_tables.h"

static bool choose(void *context, const struct module_clues *clues, const named_offsets *names,
                   bool has_frames, struct build_choice *ret, struct error *error)
{
    (void)context, (void)has_frames, (void)error;
    size_t length = strlen(clues->path);
    for (size_t i = 0; i < names->count; i++)
        length += strlen(names->items[i].function);
    *ret = (struct build_choice){0};
    if (clues->id.size)
        *ret = (struct build_choice){clues->id, EVIDENCE_ID, clues->id.data[0] & 1};
    else if (length % 2)
        *ret = (struct build_choice){{1, {1}}, EVIDENCE_PATH, true};
    return true;
}

static bool from_offset(void *context, const struct build_id *id, const struct file_mapping *range,
                        uint64_t offset, bool *ret_known, uint64_t *ret, struct error *error)
{
    (void)context, (void)id, (void)range, (void)error;
    *ret_known = offset < 0x100000;
    *ret = offset;
    return true;
}

static bool from_name(void *context, const struct build_id *id, const char *name, bool *ret_known,
                      uint64_t *ret, struct error *error)
{
    return from_offset(context, id, NULL, strlen(name) << 12, ret_known, ret, error);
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

/* Making the tables and views takes far longer than most inputs do, so one database serves all. */
static struct {
    sqlite3 *db;
    sqlite3_stmt *broken;
} kept;

static void open_database(void)
{
    struct error error;
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* which takes a lock for each allocation */
    if (!trace_db_open(NULL, true, &kept.db, &error) || !trace_db_begin(kept.db, &error) ||
        !trace_db_end(kept.db, true, &error))
        abort();
    kept.broken = trace_db_prepare(
        kept.db,
        "SELECT 1 FROM samples WHERE stack_id NOT IN (SELECT id FROM stacks)"
        " OR event_id NOT IN (SELECT id FROM events) OR hits < 0"
        " UNION ALL SELECT 1 FROM stacks WHERE caller_id >= id"
        " OR ifnull(location_id, 0) NOT IN (SELECT id FROM locations)"
        " UNION ALL SELECT 1 FROM locations WHERE module_id NOT IN (SELECT id FROM modules)"
        " AND module_id IS NOT NULL UNION ALL SELECT 1 FROM ranges WHERE end_addr <= start_addr",
        &error);
    if (!kept.broken)
        abort();
}

static void check_and_empty(void)
{
    if (sqlite3_step(kept.broken) != SQLITE_DONE || sqlite3_reset(kept.broken) ||
        sqlite3_exec(kept.db,
                     "BEGIN; DELETE FROM recordings; DELETE FROM events; DELETE FROM threads;"
                     "DELETE FROM modules; DELETE FROM mappings; DELETE FROM locations;"
                     "DELETE FROM stacks; DELETE FROM samples; DELETE FROM ranges; COMMIT",
                     NULL, NULL, NULL))
        abort();
}

void import_recording(const uint8_t *data, size_t size)
{
    struct import_options options = {{NULL, choose, from_offset, from_name, .segments = segments},
                                     .exe = {1, {1}},
                                     .exe_name = "program",
                                     .jit_directory = "/nonexistent",
                                     .totals_only = size % 2};
    int file = memfd_create("recording", MFD_CLOEXEC);
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    if (file < 0 || write(file, data, size) != (ssize_t)size)
        abort();
    if (!kept.db)
        open_database();
    struct error error = {0};
    struct import_result result;
    if (trace_import(kept.db, path, &options, &result, &error))
        check_and_empty();
    else if (!error.fault || !error.message[0])
        abort();
    close(file);
}
