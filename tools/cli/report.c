/* symlite report */
#include "tools/report/report.h"

#include <errno.h>
#include <unistd.h>

#include "ingest/traces/sqlite_header.h"
#include "schema/traces/trace_tables.h"
#include "tools/builds/supply.h"
#include "tools/cli/outputs.h"
#include "tools/cli/recordings.h"
#include "tools/import/trace_builds.h"
#include "tools/output/text.h"
#include "tools/report/profile_load.h"

struct format {
    const char *name;
    report_writer *write;
    bool is_binary;
};

static const struct format formats[] = {
    {"top", write_top, false},
    {"folded", write_folded, false},
    {"flame", write_flame, false},
    {"lcov", write_lcov, false},
    {"annotate", write_annotate, false},
    {"pprof", write_pprof, true},
    {"callgrind", write_callgrind, false},
};

struct reporting {
    struct recordings recordings;
    const struct format *format;
    const char *event, *output;
    strings chosen; /* the event's name and unit */
    uint64_t lost;
    bool is_stored; /* it is of a trace database */
    struct report report;
};

static const struct format *find_format(const struct verb *verb, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (!strcmp(formats[i].name, name))
            return &formats[i];
    usage_error(
        verb,
        "unknown format '%s'; there are top, folded, flame, pprof, callgrind, lcov and annotate",
        name);
}

static void take_option(struct reporting *work, const struct verb *verb, int option)
{
    struct report *report = &work->report;
    char *end;
    switch (option) {
    case 'f':
        work->format = find_format(verb, optarg);
        break;
    case 'e':
        work->event = optarg;
        break;
    case 'o':
        work->output = strcmp(optarg, "-") ? optarg : NULL;
        break;
    case 'b':
        report->by_line = !strcmp(optarg, "line");
        if (!report->by_line && strcmp(optarg, "function") != 0)
            usage_error(verb, "--by takes 'function' or 'line', not '%s'", optarg);
        break;
    case 'n':
        report->limit = strtoul(optarg, &end, 10);
        if (*end || *optarg < '0' || *optarg > '9')
            usage_error(verb, "--limit takes a number, not '%s'", optarg);
        break;
    case 'J':
        report->json = true;
        break;
    case 's':
        need_memory(strings_add(&report->source_roots, "%s", optarg));
        break;
    default:
        recordings_option(&work->recordings, verb, option);
    }
}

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

/* What their import said still holds. */
static bool recall_losses(struct reporting *work, struct error *error)
{
    sqlite3_stmt *recordings = trace_db_prepare(
        work->report.db,
        "SELECT path, complete, max(lost, 0), id IN (SELECT recording_id FROM locations"
        " WHERE name = '" TRACE_CUT_STACK "') FROM recordings",
        error);
    if (!recordings)
        return false;
    int code;
    while ((code = sqlite3_step(recordings)) == SQLITE_ROW) {
        const char *path = (const char *)sqlite3_column_text(recordings, 0) ?: "";
        if (!sqlite3_column_int(recordings, 1))
            say("warning: %s: the recording was cut short", path);
        if (sqlite3_column_int(recordings, 3))
            say("warning: %s: stacks under " TRACE_CUT_STACK
                " lacked a build when it was imported; with that build, import it again",
                path);
        work->lost += MIN((uint64_t)sqlite3_column_int64(recordings, 2), UINT64_MAX - work->lost);
    }
    bool ok = code == SQLITE_DONE || trace_db_failed(work->report.db, error);
    sqlite3_finalize(recordings);
    return ok;
}

/* Without an archive, the builds of a trace database come from this machine too. */
static bool supply_modules(struct reporting *work, struct error *error)
{
    sqlite3_stmt *modules = trace_db_prepare(
        work->report.db,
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
            ok = trace_db_failed(work->report.db, error);
        else if (hex && build_id_parse(bytes_of_string(hex), &clues.id))
            ok = supply_build(&work->recordings.finder_flags.finder, &clues, &clues.id, &stored,
                              error);
    }
    sqlite3_finalize(modules);
    return ok;
}

static bool use_trace_database(struct reporting *work, const char *path, struct error *error)
{
    const struct finder *finder = &work->recordings.finder_flags.finder;
    if (finder->named.count || finder->trusts_paths || work->recordings.options.jit_directory)
        return fail(error, FAULT_INVALID,
                    "%s: --module and --jit-dir are for recordings, as are --kernel and "
                    "--trust-paths; give them when you import",
                    path);
    work->is_stored = true;
    if (!recall_losses(work, error))
        return false;
    return (finder->archive && !finder->uses_debuginfod) || supply_modules(work, error);
}

static bool use_recording(struct reporting *work, const char *path, struct error *error)
{
    struct import_result result;
    work->recordings.options.totals_only = true;
    if (!trace_db_open(NULL, true, &work->report.db, error) ||
        !trace_import(work->report.db, path, &work->recordings.options, &result, error))
        return false;
    work->lost = result.lost;
    return true;
}

static bool open_trace(struct reporting *work, const char *path, struct error *error)
{
    if (!open_trace_database(path, &work->report.db, error))
        return false;
    if (!(work->report.db ? use_trace_database : use_recording)(work, path, error))
        return false;
    return attach_builds(work->report.db, &work->recordings.finder_flags.finder,
                         &work->report.engine, error);
}

/* The one that was asked for, or else the first that has anything. Weights in different units
 * cannot be added, so such an event has none. */
static bool choose_event(struct reporting *work, const char *path, struct error *error)
{
    sqlite3_stmt *events = trace_db_prepare(
        work->report.db,
        "SELECT ifnull(name, ''), iif(min(ifnull(unit, '')) = max(unit), max(unit), NULL),"
        " max(id IN (SELECT event_id FROM samples) OR id IN (SELECT event_id FROM ranges)) AS used"
        " FROM events GROUP BY 1"
        " ORDER BY used DESC, min(id)",
        error);
    if (!events)
        return false;
    struct buffer others = {0};
    int code;
    while ((code = sqlite3_step(events)) == SQLITE_ROW) {
        const char *name = (const char *)sqlite3_column_text(events, 0);
        const char *unit = (const char *)sqlite3_column_text(events, 1);
        need_memory(name);
        if (!work->chosen.count && (!work->event || !strcmp(name, work->event)))
            need_memory(strings_add(&work->chosen, "%s", name) &&
                        (!unit || strings_add(&work->chosen, "%s", unit)));
        else if (work->event || sqlite3_column_int(events, 2))
            put_format(&others, "%s%s", others.size ? ", " : "", name);
    }
    bool ok = code == SQLITE_DONE || trace_db_failed(work->report.db, error);
    sqlite3_finalize(events);
    put_u8(&others, 0);
    need_memory(!others.failed);
    if (ok && work->event && !work->chosen.count)
        ok = fail(error, FAULT_NOT_FOUND, "%s: it has no event '%s'; it has: %s", path, work->event,
                  others.data);
    else if (ok && !work->event && others.size > 1)
        say("%s: showing %s; --event chooses another: %s", path, work->chosen.items[0],
            others.data);
    free(others.data);
    work->report.event = work->chosen.count ? work->chosen.items[0] : "no event";
    work->report.unit = work->chosen.count > 1 ? work->chosen.items[1] : NULL;
    return ok;
}

static bool load_profile(struct reporting *work, struct error *error)
{
    struct report *report = &work->report;
    struct profile_filter filter = {report->event, 0, !report->unit,
                                    work->format->write == write_lcov};
    return profile_load((struct trace_source){report->db, report->engine}, filter, &report->profile,
                        error);
}

static bool write_to_stream(struct reporting *work, struct error *error)
{
    struct report *report = &work->report;
    if (!work->format->write(report, error))
        return false;
    need_memory(!report->out.failed);
    return (buffer_write(&report->out, report->stream) && !fflush(report->stream)) ||
           fail(error, FAULT_IO, "cannot write the report: %s", strerror(errno));
}

static bool write_to_file(struct reporting *work, struct error *error)
{
    struct replacement file;
    if (!replacement_open(work->output, &file, error))
        return false;
    work->report.stream = file.stream;
    bool ok = write_to_stream(work, error);
    if (!ok && error->fault == FAULT_IO)
        error_prefix(error, "%s", work->output);
    return replacement_close(&file, ok, error);
}

static void check_usage(const struct reporting *work, const struct verb *verb, int count,
                        char **operands)
{
    const struct report *report = &work->report;
    if (count != 1 && count != 2)
        usage_error(verb,
                    "report needs one trace database or recording, which may follow an archive");
    if (work->format != formats && (report->json || report->limit))
        usage_error(verb, "--limit and --json are for --format top");
    if (work->format != formats && report->by_line && strcmp(work->format->name, "flame") != 0)
        usage_error(verb, "--by is for --format top and flame");
    if (work->format->is_binary && !work->output && isatty(STDOUT_FILENO))
        usage_error(verb, "%s is a binary format: give -o FILE, or redirect it",
                    work->format->name);
    for (int i = 0; i < count; i++)
        note_input_path(operands[i]);
    const char *reason = work->output ? why_not_replace(work->output) : NULL;
    if (reason)
        usage_error(verb, "the report would overwrite %s %s", reason, work->output);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"event", required_argument, NULL, 'e'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"by", required_argument, NULL, 'b'},
                                            {"limit", required_argument, NULL, 'n'},
                                            {"json", no_argument, NULL, 'J'},
                                            {"source-root", required_argument, NULL, 's'},
                                            RECORDING_OPTIONS,
                                            SEARCH_OPTIONS,
                                            HELP_OPTION,
                                            {0}};
    struct reporting work = {.format = formats, .report = {.stream = stdout, .opened = note_input}};
    for (int option; (option = next_option(verb, argc, argv, ":hf:e:o:n:", options)) != -1;)
        take_option(&work, verb, option);
    check_usage(&work, verb, argc - optind, argv + optind);

    struct report *report = &work.report;
    const char *path = argv[argc - 1], *slash = strrchr(path, '/');
    report->title = !strcmp(path, "-") ? "standard input" : slash ? slash + 1 : path;
    const char *archive = argc - optind == 2 ? argv[optind] : NULL;
    struct error error;
    bool ok = recordings_open(&work.recordings, archive, &error) &&
              open_trace(&work, path, &error) && choose_event(&work, path, &error) &&
              load_profile(&work, &error);
    report->exe = work.recordings.options.exe;
    report->has_ranges = report->profile.has_ranges;
    if ((ok = ok && (work.output ? write_to_file : write_to_stream)(&work, &error)))
        say_summary(&work.recordings, strcmp(path, "-") ? path : report->title, &report->profile,
                    work.lost, work.is_stored);
    profile_clear(&report->profile);
    sqlite3_close(report->db);
    recordings_close(&work.recordings, ok);
    strings_clear(&report->source_roots);
    strings_clear(&work.chosen);
    free(report->out.data);
    return ok ? EXIT_SUCCESS : say_error(&error);
}

const struct verb report_verb = {
    "report", "show a recording as a table, flame graph, profile or coverage",
    "usage: symlite report [OPTION...] [ARCHIVE] TRACE_DB|RECORDING\n\n"
    "Symbolizes a trace database, or any recording that import reads, and writes a report.\n"
    "Without ARCHIVE, the builds come from SYMLITE_PATH and from this machine. The formats:\n\n"
    "  top         hits and time per function or line, self and total (the default)\n"
    "  folded      a line for each stack, with its count\n"
    "  flame       a flame graph, as one HTML page\n"
    "  pprof       a symbolized profile for pprof\n"
    "  callgrind   for callgrind_annotate and KCachegrind\n"
    "  lcov        coverage, for genhtml\n"
    "  annotate    source text with counts per line\n\n"
    "  -f, --format FORMAT  one of those\n"
    "  -o, --output FILE    in place of standard output\n"
    "  -e, --event NAME     in place of the first event\n"
    "  --by function|line   what a row of top, or a frame of flame, is\n"
    "  -n, --limit N        at most N rows of top\n"
    "  --json               top as one array\n"
    "  --source-root DIR    where annotate and lcov find the source tree; may be "
    "repeated\n" RECORDING_HELP SEARCH_HELP "\nExamples:\n"
    "  symlite report perf.data\n"
    "  symlite report symbols.db perf.data --format flame > flame.html\n"
    "  symlite report symbols.db qemu.log --exe server --format lcov > coverage.info\n",
    run};
