#include "tools/cli/report_input.h"

#include "ingest/traces/sqlite_header.h"
#include "schema/traces/trace_tables.h"
#include "tools/builds/supply.h"
#include "tools/import/query_import.h"
#include "tools/import/trace_builds.h"
#include "tools/report/profile_load.h"
#include "tools/report/profile_slices.h"

/* *ret is NULL if the file is something else, and so maybe a recording. */
static bool open_trace_database(const char *path, sqlite3 **ret, struct error *error)
{
    uint8_t data[SQLITE_HEADER_SIZE];
    struct stat status;
    FILE *file = strcmp(path, "-") != 0 && !stat(path, &status) && S_ISREG(status.st_mode)
                     ? fopen(path, "re")
                     : NULL;
    struct bytes head = {data, file ? fread(data, 1, sizeof(data), file) : 0};
    if (file)
        fclose(file);
    *ret = NULL;
    if (!file || !starts_as_sqlite(head))
        return true;
    bool present = false;
    bool ok = trace_db_open(path, false, ret, error) && trace_db_check(*ret, &present, error);
    if (!present) {
        sqlite3_close(*ret);
        *ret = NULL;
    }
    /* Perfetto's reader can make use of part of a database. */
    return ok || (error->fault != FAULT_VERSION && is_cut_sqlite(head, (uint64_t)status.st_size));
}

/* What their import said still holds. Only perf's stacks can be told to come from frame pointers,
 * and only if there are callers. */
static bool recall_import(struct report_input *input, struct error *error)
{
    sqlite3_stmt *recordings = trace_db_prepare(
        input->trace.db,
        "SELECT path, complete, max(lost, 0), id IN (SELECT recording_id FROM locations"
        " WHERE name = '" TRACE_CUT_STACK
        "'), format = 'perf' AND id IN (SELECT recording_id FROM stacks"
        " WHERE caller_id IS NOT NULL) FROM recordings WHERE ?1 IN (0, id)",
        error);
    if (!recordings)
        return false;
    sqlite3_bind_int64(recordings, 1, input->recording);
    input->follows_frame_pointers = true;
    int code;
    while ((code = sqlite3_step(recordings)) == SQLITE_ROW) {
        const char *path = (const char *)sqlite3_column_text(recordings, 0) ?: "";
        if (!sqlite3_column_int(recordings, 1))
            say("warning: %s: the recording was cut short", path);
        if (sqlite3_column_int(recordings, 3))
            say("warning: %s: stacks under " TRACE_CUT_STACK
                " lacked a build when it was imported; with that build, import it again",
                path);
        input->lost += MIN((uint64_t)sqlite3_column_int64(recordings, 2), UINT64_MAX - input->lost);
        input->follows_frame_pointers &=
            sqlite3_column_int(recordings, 4) && !sqlite3_column_int(recordings, 3);
    }
    bool ok = code == SQLITE_DONE || trace_db_failed(input->trace.db, error);
    sqlite3_finalize(recordings);
    return ok;
}

/* Without an archive, the builds of a trace database come from this machine too. */
static bool supply_modules(sqlite3 *db, struct finder *finder, struct error *error)
{
    sqlite3_stmt *modules = trace_db_prepare(
        db,
        "SELECT DISTINCT ifnull(path, ''), build_id FROM modules WHERE build_id IS NOT NULL AND"
        " id IN (SELECT module_id FROM locations UNION SELECT module_id FROM ranges)",
        error);
    if (!modules)
        return false;
    bool ok = true;
    for (int code; ok && (code = sqlite3_step(modules)) != SQLITE_DONE;) {
        const char *path = (const char *)sqlite3_column_text(modules, 0);
        const char *hex = (const char *)sqlite3_column_text(modules, 1);
        struct module_clues clues = clues_of_path(path ?: "");
        struct build_id stored;
        if (code != SQLITE_ROW)
            ok = trace_db_failed(db, error);
        else if (hex && build_id_parse(bytes_of_string(hex), &clues.id))
            ok = supply_build(finder, &clues, &clues.id, &stored, error);
    }
    sqlite3_finalize(modules);
    return ok;
}

static bool use_trace_database(struct recordings *recordings, const struct report_options *options,
                               struct report_input *input, struct error *error)
{
    struct finder *finder = &recordings->finder_flags.finder;
    if (!options->base.path &&
        (finder->named.count || finder->trusts_paths || recordings->options.jit_directory))
        return fail(error, FAULT_INVALID,
                    "%s: --module and --jit-dir are for recordings, as are --kernel and "
                    "--trust-paths; give them when you import",
                    input->path);
    input->is_stored = true;
    return (finder->archive && !finder->uses_debuginfod) ||
           supply_modules(input->trace.db, finder, error);
}

static bool import_in_memory(struct recordings *recordings, const struct report_options *options,
                             const char *path, struct report_input *input, struct error *error)
{
    struct import_result result;
    recordings->options.is_temporary = true;
    recordings->options.totals_only = !filter_needs_slicer(&options->filter);
    if (!trace_db_open(NULL, true, &input->trace.db, error))
        return false;
    sqlite3 *db = input->trace.db;
    if (options->query ? !query_import(db, path, options->query, &recordings->finder_flags.finder,
                                       &recordings->options, &result, error)
                       : !recordings_import(recordings, db, path, &result, error))
        return false;
    input->lost = result.lost;
    input->follows_frame_pointers = result.follows_frame_pointers;
    return true;
}

static bool open_source(struct recordings *recordings, const struct report_options *options,
                        const char *path, struct report_input *input, struct error *error)
{
    if (!options->query && !open_trace_database(path, &input->trace.db, error))
        return false;
    if (input->trace.db ? !use_trace_database(recordings, options, input, error)
                        : !import_in_memory(recordings, options, path, input, error))
        return false;
    return attach_builds(input->trace.db, &recordings->finder_flags.finder, &input->trace.engine,
                         error);
}

static bool load_profile(const struct report_options *options, struct report_input *input,
                         struct error *error)
{
    struct profile_filter filter = options->filter;
    filter.event = input->event ?: "";
    filter.recording = input->recording;
    filter.hits_only = !input->unit;
    filter.checks_stacks = input->follows_frame_pointers;
    if (profile_load(input->trace, filter, &input->profile, error))
        return true;
    if (error->fault == FAULT_NOT_FOUND)
        error_prefix(error, "%s", input->path);
    return false;
}

bool report_input_load(struct recordings *recordings, const struct report_options *options,
                       struct report_source source, const char *like, struct report_input *ret,
                       struct error *error)
{
    const char *path = strcmp(source.path, "-") ? source.path : "standard input";
    *ret = (struct report_input){.path = path, .title = basename(path)};
    if (!open_source(recordings, options, source.path, ret, error))
        return false;
    if (source.recording && !choose_recording(ret, source.recording, error))
        return false;
    if (ret->is_stored && !recall_import(ret, error))
        return false;
    if (!choose_event(ret, options->event, like, error) || !load_profile(options, ret, error))
        return false;
    return say_what_is_merged(ret, &options->filter, error);
}

void report_input_clear(struct report_input *input)
{
    profile_clear(&input->profile);
    sqlite3_close(input->trace.db);
    free(input->event);
    free(input->unit);
}
