/* symlite import */
#include <unistd.h>

#include "schema/base/path.h"
#include "schema/traces/trace_tables.h"
#include "tools/builds/advice.h"
#include "tools/cli/outputs.h"
#include "tools/cli/recordings.h"
#include "tools/import/trace_builds.h"
#include "tools/output/json.h"
#include "tools/output/text.h"
#include "tools/report/profile_load.h"

struct importing {
    struct recordings recordings;
    sqlite3 *db;
    struct engine *engine;
    bool json;
    struct buffer out;
    struct json rows;
};

static void put_candidates(struct importing *work, const struct profile_module *module)
{
    struct module_clues clues = clues_of_path(module->path);
    candidate_list candidates = {0};
    struct error said_in_summary;
    if (!module->build_id)
        advice_candidates(&work->recordings.finder_flags.finder, &clues, &candidates,
                          &said_in_summary);
    if (candidates.count) {
        char hex[BUILD_ID_HEX_SIZE];
        json_open_array(&work->rows, "candidates");
        for (size_t i = 0; i < candidates.count; i++)
            json_string(&work->rows, NULL, build_id_format(&candidates.items[i].id, hex));
        json_close_array(&work->rows);
    }
    free(candidates.items);
}

static void put_json(struct importing *work, const char *path, const struct import_result *result,
                     const struct profile *profile)
{
    struct json *json = &work->rows;
    json_open_row(json);
    json_string(json, "path", path);
    json_signed(json, "recording_id", result->recording);
    json_string(json, "format", result->format);
    json_signed(json, "hits", profile->hits);
    json_signed(json, "unresolved", unresolved_hits(profile));
    json_unsigned(json, "lost", result->lost);
    json_open_array(json, "missing");
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct profile_module *module = &profile->modules.items[i];
        if (!module_is_wanted(module))
            continue;
        json_open_object(json, NULL);
        json_string(json, "path", module->path);
        json_string(json, "build_id", module->build_id);
        put_candidates(work, module);
        json_signed(json, "hits", module->unknown_hits);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static bool import_one(struct importing *work, const char *path, struct error *error)
{
    static const char *const repeats[] = {
        [REPEAT_REPLACES] = "it replaces its earlier import",
        [REPEAT_IS_PART] = "it is the beginning of an earlier import, which stays",
        [REPEAT_IS_POORER] = "its earlier import stays, since that has fewer cut stacks"};
    struct import_result result;
    if (!recordings_import(&work->recordings, work->db, path, &result, error))
        return false;
    struct profile profile;
    bool ok = profile_load((struct trace_source){work->db, work->engine},
                           (struct profile_filter){.recording = result.recording,
                                                   .for_summary = true,
                                                   .checks_stacks = result.follows_frame_pointers},
                           &profile, error);
    if (ok) {
        if (result.repeat)
            say("%s: %s", path, repeats[result.repeat]);
        say_summary(&work->recordings, strcmp(path, "-") ? path : "standard input", &profile,
                    result.lost, true);
        if (work->json)
            put_json(work, path, &result, &profile);
    }
    profile_clear(&profile);
    return ok;
}

static bool open_trace(struct importing *work, const char *archive, const char *path,
                       struct error *error)
{
    bool present;
    if (!trace_db_open(path, true, &work->db, error) || !trace_db_check(work->db, &present, error))
        return false;
    /* A transaction that spills would lock our own lookups out. */
    struct stat a, b;
    if (!stat(archive, &a) && !stat(path, &b) && (same_file(&a, &b) || S_ISDIR(a.st_mode)))
        sqlite3_exec(work->db, "PRAGMA cache_spill=OFF", NULL, NULL, NULL);
    return attach_builds(work->db, &work->recordings.finder_flags.finder, &work->engine, error);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {
        RECORDING_OPTIONS, {"json", no_argument, NULL, 'J'}, HELP_OPTION, {0}};
    struct importing work = {0};
    for (int option; (option = next_option(verb, argc, argv, ":h", options)) != -1;)
        option == 'J' ? (void)(work.json = true)
                      : recordings_option(&work.recordings, verb, option);
    if (argc - optind < 3)
        usage_error(verb, "import needs an archive, a trace database and a recording");

    const char *archive = argv[optind], *path = argv[optind + 1];
    if (!strcmp(path, "-"))
        usage_error(verb, "the trace database must be a file; - can only be a recording");
    if (work.json)
        json_begin_rows(&work.rows, &work.out);
    bool existed = !access(path, F_OK);
    note_database(path);
    note_input_path(archive);
    for (int i = optind + 2; i < argc; i++)
        note_input_path(argv[i]);
    struct error error;
    bool opened = recordings_open(&work.recordings, archive, &error) &&
                  open_trace(&work, archive, path, &error);
    int status = opened ? EXIT_SUCCESS : say_error(&error);
    for (int i = optind + 2; opened && i < argc; i++)
        if (!import_one(&work, argv[i], &error))
            status = say_error(&error);
    sqlite3_close(work.db);
    struct stat file;
    if (!existed && !stat(path, &file) && !file.st_size)
        unlink(path);
    recordings_close(&work.recordings, !status);
    if (work.json) {
        json_end_rows(&work.rows);
        need_memory(!work.out.failed);
        buffer_write(&work.out, stdout);
    }
    free(work.out.data);
    return status;
}

const struct verb import_verb = {
    "import", "turn profiles and execution traces into SQL tables",
    "usage: symlite import [OPTION...] ARCHIVE TRACE_DB RECORDING...\n\n"
    "Adds each recording to the tables of TRACE_DB, which is created if need be, and says what\n"
    "share of it is unresolved and which builds ARCHIVE lacks. No binaries are needed.\n\n"
    "A RECORDING is a perf.data file, a pprof profile, Perfetto's SQLite export, a QEMU\n"
    "execution log, an etrace file or a core dump. All but the last may be gzipped, and - is\n"
    "standard input.\n\n" RECORDING_HELP
    "  --json               print the summaries as one array\n\n"
    "Examples:\n"
    "  symlite import symbols.db trace.db perf.data\n"
    "  symlite import symbols.db trace.db --exe server qemu.log\n",
    run};
