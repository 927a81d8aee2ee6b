#include "tools/cli/report_options.h"

#include <strings.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "schema/base/path.h"
#include "tools/cli/outputs.h"

enum format_number { TOP, FLAME, FOLDED, PPROF, CALLGRIND, LCOV, ANNOTATE };

static const struct report_format formats[] = {
    [TOP] = {"top", write_top, {".json"}},
    [FLAME] = {"flame", write_flame, {".html", ".htm"}},
    [FOLDED] = {"folded", write_folded, {".folded", ".collapsed"}},
    [PPROF] = {"pprof", write_pprof, {".pb.gz", ".pprof", ".pprof.gz"}},
    [CALLGRIND] = {"callgrind", write_callgrind, {".callgrind"}},
    [LCOV] = {"lcov", write_lcov, {".info", ".lcov"}},
    [ANNOTATE] = {"annotate", write_annotate, {NULL}},
};

enum { OPTION_PROCESS = 512, OPTION_THREAD, OPTION_RECORDING, OPTION_BASE_RECORDING, OPTION_TIME };

struct parser {
    const struct verb *verb;
    struct report_options *options;
    struct report *report;
    bool has_limit, has_rows; /* -n; and --by function, line or module */
};

static const struct report_format *find_format(const struct verb *verb, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (!strcmp(formats[i].name, name))
            return &formats[i];
    usage_error(
        verb,
        "unknown format '%s'; there are top, folded, flame, pprof, callgrind, lcov and annotate",
        name);
}

/* Read a time from *text on. Without a unit of its own it is in *unit, and else it sets that. */
static bool parse_time(const char **text, int64_t *unit, int64_t *ret)
{
    static const struct {
        const char *name;
        int64_t size;
    } units[] = {{"s", SECOND}, {"ms", SECOND / 1000}, {"us", 1000}, {"ns", 1}};
    char *end;
    double number = strtod(*text, &end);
    if (end == *text || end != *text + strspn(*text, "0123456789."))
        return false;
    *text = end;
    for (size_t i = 0; i < COUNT_OF(units) && *text == end; i++)
        if (!strncmp(end, units[i].name, strlen(units[i].name))) {
            *text += strlen(units[i].name);
            *unit = units[i].size;
        }
    *ret = (int64_t)MIN(number * (double)*unit + 0.5, 0x1p60);
    return true;
}

/* As in 100-250ms, the start is in the end's unit unless it has its own. */
static void take_times(const struct verb *verb, struct slicing *slicing)
{
    const char *dash = strchr(optarg, '-'), *from = optarg, *until = dash ? dash + 1 : "";
    int64_t unit = SECOND;
    slicing->from = slicing->until = 0;
    if (!dash ||
        (*until && (!parse_time(&until, &unit, &slicing->until) || *until || !slicing->until)) ||
        (from != dash && (!parse_time(&from, &unit, &slicing->from) || from != dash)) ||
        (slicing->until && slicing->until <= slicing->from))
        usage_error(verb, "--time takes a span such as 1.5-3, 200ms- or -10s, not '%s'", optarg);
}

static bool take_slice(struct slicing *slicing, const char *word)
{
    const char *step = strncmp(word, "time=", strlen("time=")) ? NULL : word + strlen("time=");
    if (step && (!parse_time(&step, &(int64_t){SECOND}, &slicing->step) || *step || !slicing->step))
        return false;
    enum slice_kind kind = step ? SLICE_TIME : SLICE_RECORDING;
    while (!step && kind < SLICE_KINDS && strcmp(word, slice_name(kind)) != 0)
        kind++;
    enum slice_kind *place = slicing->by;
    while (*place && *place != kind)
        place++;
    if (kind < SLICE_KINDS)
        *place = kind;
    return kind < SLICE_KINDS;
}

static void take_division(struct parser *parser)
{
    char *list = strdup(optarg), *rest = list;
    need_memory(list);
    for (const char *word; (word = strsep(&rest, ","));) {
        bool is_line = !strcmp(word, "line"), is_module = !strcmp(word, "module");
        if (is_line || is_module || !strcmp(word, "function")) {
            parser->report->by_line = is_line || (parser->report->by_line && !is_module);
            parser->report->by_module = is_module && !parser->has_rows;
            parser->has_rows = true;
        } else if (!take_slice(&parser->options->filter.slicing, word)) {
            usage_error(parser->verb,
                        "--by takes 'function' or 'line' or 'module', and process, thread, "
                        "recording or time[=STEP], not '%s'",
                        word);
        }
    }
    free(list);
}

static void add_word(strings *list)
{
    need_memory(strings_add(list, "%s", optarg));
}

static bool take_filter(const struct verb *verb, int option, struct report_options *options)
{
    struct slicing *slicing = &options->filter.slicing;
    if (option == OPTION_PROCESS)
        add_word(&slicing->processes);
    else if (option == OPTION_THREAD)
        add_word(&slicing->threads);
    else if (option == OPTION_MODULE && !strchr(optarg, '='))
        add_word(&slicing->modules);
    else if (option == OPTION_TIME)
        take_times(verb, slicing);
    else if (option == OPTION_RECORDING && options->source.recording)
        usage_error(verb, "--recording takes one; without it, all are added up");
    else if (option == OPTION_RECORDING)
        options->source.recording = optarg;
    else if (option == OPTION_BASE_RECORDING)
        options->base.recording = optarg;
    else
        return false;
    return true;
}

static bool take_option(struct parser *parser, int option)
{
    struct report_options *options = parser->options;
    struct report *report = parser->report;
    char *end;
    switch (option) {
    case 'f':
        options->format = find_format(parser->verb, optarg);
        return true;
    case 'e':
        options->event = optarg;
        return true;
    case 'o':
        options->output = strcmp(optarg, "-") ? optarg : NULL;
        return true;
    case 'q':
        options->query = optarg;
        return true;
    case 'd':
        options->base.path = optarg;
        return true;
    case 'b':
        take_division(parser);
        return true;
    case 'n':
        report->limit = strtoul(optarg, &end, 10);
        if (*end || *optarg < '0' || *optarg > '9')
            usage_error(parser->verb, "--limit takes a number, not '%s'", optarg);
        return parser->has_limit = true;
    case 'J':
        return report->json = true;
    case 'I':
        return options->filter.no_inline = true;
    case 'F':
        return report->full_names = true;
    case 's':
        add_word(&report->source_roots);
        return true;
    default:
        return take_filter(parser->verb, option, options);
    }
}

static bool has_suffix(const char *path, const char *suffix)
{
    size_t size = strlen(path);
    return suffix && size > strlen(suffix) && !strcasecmp(path + size - strlen(suffix), suffix);
}

static const struct report_format *format_of_file(const struct verb *verb, const char *path)
{
    if (has_suffix(path, ".svg") || has_suffix(path, ".png") || has_suffix(path, ".pdf"))
        usage_error(verb, "%s: no report is a picture; a flame graph is a page, such as flame.html",
                    path);
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        for (size_t k = 0; k < COUNT_OF(formats[i].suffixes); k++)
            if (has_suffix(path, formats[i].suffixes[k]))
                return &formats[i];
    return NULL;
}

static void choose_format(struct parser *parser)
{
    struct report_options *options = parser->options;
    const struct report_format *named =
        options->output ? format_of_file(parser->verb, options->output) : NULL;
    const struct report_format *given = options->format
                                            ?: parser->report->json ? &formats[TOP]
                                                                    : NULL;
    if (named && given && named != given)
        usage_error(parser->verb, "%s is a name for --format %s, not for %s", options->output,
                    named == &formats[TOP] ? "top --json" : named->name, given->name);
    options->format = given ?: named ?: &formats[TOP];
    parser->report->json |= named == &formats[TOP];
}

static void check_combinations(const struct parser *parser)
{
    const struct report_options *options = parser->options;
    const struct report *report = parser->report;
    const struct verb *verb = parser->verb;
    ptrdiff_t format = options->format - formats;
    if (format != TOP && (report->json || (report->limit && format != ANNOTATE)))
        usage_error(verb, "--limit and --json are for --format top; annotate takes --limit too");
    if (format > FLAME && report->by_line)
        usage_error(verb, "--by is for --format top and flame; folded takes all of it but 'line'");
    if (format > FOLDED &&
        (report->by_module || options->filter.slicing.by[0] || options->filter.no_inline))
        usage_error(verb, "--by and --no-inline are for --format top, flame and folded");
    if (options->base.path && (format > FLAME || report->by_line))
        usage_error(
            verb, "--diff is for --format top and flame, and not with --by line, since lines move");
    if (options->base.recording && !options->base.path)
        usage_error(verb, "--base-recording is for --diff");
    if (options->base.path && !strcmp(options->base.path, "-") &&
        !strcmp(options->source.path, "-"))
        usage_error(verb, "only one recording can come from standard input");
    if (format == PPROF && !options->output && isatty(STDOUT_FILENO))
        usage_error(verb, "pprof is a binary format: give -o FILE, or redirect it");
}

static void check_output(const struct verb *verb, const struct report_options *options)
{
    const char *inputs[] = {options->archive, options->source.path, options->base.path};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        if (inputs[i])
            note_input_path(inputs[i]);
    const char *reason = options->output ? why_not_replace(options->output) : NULL;
    if (reason)
        usage_error(verb, "the report would overwrite %s %s", reason, options->output);
}

/* The rest of the screen is for the heading, the summary and the prompt. */
static void fit_to_terminal(struct report *report)
{
    enum { DEFAULT_LINES = 24, DEFAULT_COLUMNS = 80, OTHER_LINES = 7, LEAST_LINES = 10 };
    struct winsize window = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    report->limit = (size_t)MAX((window.ws_row ?: DEFAULT_LINES) - OTHER_LINES, LEAST_LINES);
    report->width = window.ws_col ?: DEFAULT_COLUMNS;
}

static void derive_settings(const struct parser *parser)
{
    struct report_options *options = parser->options;
    struct profile_filter *filter = &options->filter;
    struct report *report = parser->report;
    ptrdiff_t format = options->format - formats;
    filter->is_readable = format <= FOLDED;
    filter->keeps_labels = format == PPROF;
    filter->for_summary = format == LCOV;
    filter->by_module = report->by_module;
    filter->slicing.hides_numbers = options->base.path;
    report->slices = filter->slicing.by;
    report->by_slices_alone = format == TOP && report->slices[0] && !parser->has_rows;
    if (format == TOP && !parser->has_limit && !report->json && !options->output &&
        isatty(STDOUT_FILENO))
        fit_to_terminal(report);
}

void report_options_read(const struct verb *verb, int argc, char **argv,
                         struct recordings *recordings, struct report *report,
                         struct report_options *ret)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'},
        {"event", required_argument, NULL, 'e'},
        {"output", required_argument, NULL, 'o'},
        {"query", required_argument, NULL, 'q'},
        {"diff", required_argument, NULL, 'd'},
        {"by", required_argument, NULL, 'b'},
        {"limit", required_argument, NULL, 'n'},
        {"json", no_argument, NULL, 'J'},
        {"no-inline", no_argument, NULL, 'I'},
        {"full-names", no_argument, NULL, 'F'},
        {"source-root", required_argument, NULL, 's'},
        {"process", required_argument, NULL, OPTION_PROCESS},
        {"pid", required_argument, NULL, OPTION_PROCESS},
        {"thread", required_argument, NULL, OPTION_THREAD},
        {"tid", required_argument, NULL, OPTION_THREAD},
        {"recording", required_argument, NULL, OPTION_RECORDING},
        {"base-recording", required_argument, NULL, OPTION_BASE_RECORDING},
        {"time", required_argument, NULL, OPTION_TIME},
        RECORDING_OPTIONS,
        SEARCH_OPTIONS,
        HELP_OPTION,
        {0}};
    *ret = (struct report_options){0};
    struct parser parser = {verb, ret, .report = report};
    for (int option; (option = next_option(verb, argc, argv, ":hf:e:o:n:", options)) != -1;)
        if (!take_option(&parser, option))
            recordings_option(recordings, verb, option);
    if (argc - optind != 1 && argc - optind != 2)
        usage_error(verb,
                    "report needs one trace database or recording, which may follow an archive");
    ret->archive = argc - optind == 2 ? argv[optind] : NULL;
    ret->source.path = argv[argc - 1];
    check_output(verb, ret);
    choose_format(&parser);
    check_combinations(&parser);
    derive_settings(&parser);
}

void report_options_clear(struct report_options *options)
{
    strings_clear(&options->filter.slicing.processes);
    strings_clear(&options->filter.slicing.threads);
    strings_clear(&options->filter.slicing.modules);
}
