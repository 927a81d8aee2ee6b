/* symlite report */
#include <errno.h>

#include "tools/cli/outputs.h"
#include "tools/cli/report_input.h"
#include "tools/output/text.h"
#include "tools/report/profile_compare.h"
#include "tools/report/profile_slices.h"

struct reporting {
    struct recordings recordings;
    struct report_options options;
    struct report_input input, base;
    struct report report;
};

static bool write_to_stream(struct reporting *work, struct error *error)
{
    struct report *report = &work->report;
    if (!work->options.format->write(report, error))
        return false;
    need_memory(!report->out.failed);
    return (buffer_write(&report->out, report->stream) && !fflush(report->stream)) ||
           fail(error, FAULT_IO, "cannot write the report: %s", strerror(errno));
}

static bool write_to_file(struct reporting *work, struct error *error)
{
    struct replacement file;
    if (!replacement_open(work->options.output, &file, error))
        return false;
    work->report.stream = file.stream;
    bool ok = write_to_stream(work, error);
    if (!ok && error->fault == FAULT_IO)
        error_prefix(error, "%s", work->options.output);
    return replacement_close(&file, ok, error);
}

/* Coverage comes from all the ranges of the event, not from the profile. */
static bool check_coverage(const struct reporting *work, struct error *error)
{
    const struct report_options *options = &work->options;
    report_writer *write = options->format->write;
    bool is_filtered = filter_needs_slicer(&options->filter) ||
                       options->filter.slicing.modules.count || options->source.recording;
    if (is_filtered && work->input.profile.has_ranges &&
        (write == write_lcov || write == write_annotate))
        return fail(
            error, FAULT_INVALID,
            "%s: %s shows all executed ranges; to show one recording, report on its own file",
            work->input.path, options->format->name);
    return true;
}

static void say_input(struct reporting *work, const struct report_input *input)
{
    say_summary(&work->recordings, input->path, &input->profile, input->lost, input->is_stored);
}

/* The summaries come first, while each profile is still its own. */
static bool add_base(struct reporting *work, struct error *error)
{
    struct report_input *input = &work->input, *base = &work->base;
    if (!report_input_load(&work->recordings, &work->options, work->options.base, input->event,
                           base, error))
        return false;
    if (!base->profile.hits || !input->profile.hits)
        return fail(error, FAULT_NOT_FOUND, "%s: it has no samples to compare",
                    (base->profile.hits ? input : base)->path);
    say_input(work, base);
    say_input(work, input);
    work->report.base_title = base->title;
    work->report.base_hits = base->profile.hits;
    bool by_weight = input->unit && base->unit &&
                     (work->options.query || !strcmp(input->unit, base->unit)) &&
                     input->profile.weight && base->profile.weight;
    return profile_compare(&input->profile, &base->profile, by_weight) || fail_nomem(error);
}

static bool make_report(struct reporting *work, struct error *error)
{
    const struct report_options *options = &work->options;
    struct report_input *input = &work->input;
    if (!recordings_open(&work->recordings, options->archive, error) ||
        !report_input_load(&work->recordings, options, options->source, NULL, input, error) ||
        !check_coverage(work, error))
        return false;
    if (options->base.path && !add_base(work, error))
        return false;
    struct report *report = &work->report;
    report->db = input->trace.db;
    report->engine = input->trace.engine;
    report->event = input->event ?: "no event";
    report->unit = input->unit;
    report->has_ranges = input->profile.has_ranges;
    report->profile = input->profile;
    report->title = input->title;
    report->exe = work->recordings.options.exe;
    bool ok = (options->output ? write_to_file : write_to_stream)(work, error);
    input->profile = report->profile;
    if (ok && !options->base.path)
        say_input(work, input);
    return ok;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct reporting work = {.report = {.stream = stdout, .opened = note_input}};
    report_options_read(verb, argc, argv, &work.recordings, &work.report, &work.options);
    struct error error;
    bool ok = make_report(&work, &error);
    report_input_clear(&work.input);
    report_input_clear(&work.base);
    recordings_close(&work.recordings, ok);
    report_options_clear(&work.options);
    strings_clear(&work.report.source_roots);
    free(work.report.out.data);
    return ok ? EXIT_SUCCESS : say_error(&error);
}

const struct verb report_verb = {
    "report", "show a recording as a table, flame graph, profile or coverage",
    "usage: symlite report [OPTION...] [ARCHIVE] TRACE_DB|RECORDING\n"
    "       symlite report [OPTION...] [ARCHIVE] DATABASE --query SQL\n\n"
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
    "  -o, --output FILE    in place of standard output; a suffix such as .html sets the format\n"
    "  -e, --event NAME     in place of the first event\n"
    "  --query SQL          the samples are its rows: maps, stack or build_id, addr; and hits, "
    "weight\n"
    "  --diff BASE          show what changed since BASE, in top or flame\n"
    "  --by WHAT[,WHAT...]  what a row or frame is: function, line or module; and what parts the\n"
    "                       samples: process, thread, recording, time or time=STEP\n"
    "  --no-inline          count inlined code for the function that holds it, as perf does\n"
    "  --full-names         keep return types, parameters and template arguments\n"
    "  -n, --limit N        at most N rows of top, or files of annotate; 0 for all\n"
    "  --json               top as one array\n"
    "  --source-root DIR    where annotate and lcov find the source tree; may be repeated\n\n"
    "Which samples are shown; the first three may be repeated:\n"
    "  --process NAME|PID   those of this process\n"
    "  --thread NAME|TID    those of this thread\n"
    "  --module NAME        those that ended in this module\n"
    "  --time FROM-TO       those in this span from the start, such as 1.5-3 or 200ms-\n"
    "  --recording N|PATH   those of this recording of a trace database\n"
    "  --base-recording N   the same for BASE\n\n"
    "Which builds ran:\n" RECORDING_HELP SEARCH_HELP "\nExamples:\n"
    "  symlite report perf.data\n"
    "  symlite report symbols.db perf.data --by thread -o flame.html\n"
    "  symlite report symbols.db after.data --diff before.data\n"
    "  symlite report symbols.db qemu.log --exe server -o coverage.info\n",
    run};
