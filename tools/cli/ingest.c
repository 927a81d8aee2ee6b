/* symlite ingest */
#include <unistd.h>

#include "ingest/inputs/gather.h"
#include "ingest/inputs/run.h"
#include "ingest/parallel.h"
#include "tools/cli/named_builds.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress.h"
#include "tools/output/json.h"
#include "tools/output/text.h"

/* What became of one input, or of something that gave none. */
struct fate {
    size_t inputs_before, arrival; /* which put it in the order of the command line */
    const struct input *input;     /* NULL after a failure, or if another operand named it */
    char *name;
    char *failure; /* its message, or NULL */
    enum ingest_outcome outcome;
    struct build_id id;
    size_t functions, bytes;
};

struct run {
    struct recordings recordings;
    struct ingest_options *options; /* the finder's */
    struct build_id kernel_id;
    bool json;
    VEC(pid_t) pids;
    struct input_set set;
    VEC(struct fate) fates;
    size_t failures, functions, bytes;
    size_t wanting_binary;
    const char *first_wanting;
};

static void show_progress(void *context, const char *name, const char *stage, uint64_t done,
                          uint64_t total)
{
    (void)context;
    progress_show(basename(name), stage, done, total);
}

/* Valid until the next is added. */
static struct fate *add_fate(struct run *run, size_t inputs_before, const char *name)
{
    size_t arrival = run->fates.count;
    need_memory(vec_push(&run->fates, (struct fate){inputs_before, .arrival = arrival}));
    struct fate *fate = &run->fates.items[arrival];
    fate->name = strdup(name);
    need_memory(fate->name);
    return fate;
}

static void add_failure(struct run *run, size_t inputs_before, const char *name,
                        const struct error *error)
{
    say_error(error);
    run->failures++;
    struct fate *fate = add_fate(run, inputs_before, name);
    fate->failure = strdup(error->message);
    need_memory(fate->failure);
}

static void note_failure(void *context, const char *name, const struct error *error)
{
    struct run *run = context;
    add_failure(run, run->set.inputs.count, name, error);
}

static void add_result(struct run *run, size_t inputs_before, const char *name,
                       const struct input *input, const struct ingest_result *result)
{
    run->functions += result->functions;
    run->bytes += result->bytes;
    struct fate *fate = add_fate(run, inputs_before, name);
    fate->input = input;
    fate->outcome = result->outcome;
    fate->id = result->record.id;
    fate->functions = result->functions;
    fate->bytes = result->bytes;
}

static void note_result(void *context, const struct input *input,
                        const struct ingest_result *result, const struct error *failure)
{
    struct run *run = context;
    size_t number = (size_t)(input - run->set.inputs.items);
    if (failure) {
        add_failure(run, number, input->name, failure);
        return;
    }
    if (result->wants_binary && !run->wanting_binary++)
        run->first_wanting = input->name;
    add_result(run, number, input->name, input, result);
}

static void note_named_build(void *context, const char *name, const struct ingest_result *result,
                             const struct error *failure)
{
    struct run *run = context;
    if (failure)
        note_failure(run, name, failure);
    else
        add_result(run, run->set.inputs.count, name, NULL, result);
}

static int compare_fates(const void *left, const void *right)
{
    const struct fate *a = left, *b = right;
    return COMPARE(a->inputs_before, b->inputs_before) ?: COMPARE(a->arrival, b->arrival);
}

static void put_fate(struct json *json, const struct fate *fate)
{
    static const char *const words[] = {"added", "improved", "known", "companion"};
    char hex[BUILD_ID_HEX_SIZE];
    json_open_row(json);
    json_string(json, "path", fate->name);
    json_string(json, "status", fate->failure ? "failed" : words[fate->outcome]);
    json_string(json, "build_id", fate->id.size ? build_id_format(&fate->id, hex) : NULL);
    json_unsigned(json, "functions", fate->functions);
    json_unsigned(json, "bytes", fate->bytes);
    json_string(json, "error", fate->failure);
    json_close_object(json);
}

static void print_results(struct run *run)
{
    vec_sort(&run->fates, compare_fates);
    struct buffer out = {0};
    struct json json;
    json_begin_rows(&json, &out);
    for (size_t i = 0; i < run->fates.count; i++)
        put_fate(&json, &run->fates.items[i]);
    json_end_rows(&json);
    need_memory(!out.failed);
    buffer_write(&out, stdout);
    free(out.data);
}

/* It went in with another input, and is no build that was there before. */
static bool is_paired(const struct fate *fate)
{
    return fate->input && fate->input->taken && !fate->input->has_image &&
           (fate->outcome == INGEST_KNOWN || fate->outcome == INGEST_COMPANION);
}

static size_t count_outcome(const struct run *run, enum ingest_outcome outcome)
{
    size_t count = 0;
    for (size_t i = 0; i < run->fates.count; i++) {
        const struct fate *fate = &run->fates.items[i];
        count += !fate->failure && fate->outcome == outcome && !is_paired(fate);
    }
    return count;
}

static void advise(const struct run *run)
{
    if (run->wanting_binary == 1)
        say("note: %s is a debug-only file and cannot tell file offsets; for sym_from_offset, also "
            "ingest the stripped binary with the same build id",
            run->first_wanting);
    else if (run->wanting_binary)
        say("note: %s and %zu more are debug-only files and cannot tell file offsets; for "
            "sym_from_offset, also ingest the stripped binaries with the same build ids",
            run->first_wanting, run->wanting_binary - 1);
    if (run->options->prefix_maps.count && !run->options->force && count_outcome(run, INGEST_KNOWN))
        say("note: builds that were there already keep their source paths; --force applies "
            "--map-prefix to them");
}

static void summarize(const struct run *run, const char *archive, double seconds)
{
    size_t paired = 0;
    for (size_t i = 0; i < run->fates.count; i++)
        paired += is_paired(&run->fates.items[i]);
    const struct {
        size_t count;
        const char *what;
    } extras[] = {{count_outcome(run, INGEST_IMPROVED), "improved"},
                  {count_outcome(run, INGEST_KNOWN), "already there"},
                  {paired, paired == 1 ? "debug file paired" : "debug files paired"},
                  {count_outcome(run, INGEST_COMPANION), "skipped (.dwo, .dwp or dwz)"},
                  {run->failures, "failed"}};
    struct buffer line = {0};
    size_t added = count_outcome(run, INGEST_ADDED);
    put_format(&line, "%zu build%s added", added, plural(added));
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        if (extras[i].count)
            put_format(&line, ", %zu %s", extras[i].count, extras[i].what);
    char size[SIZE_TEXT_SIZE];
    if (run->bytes)
        put_format(&line, "; %zu function%s in %s", run->functions, plural(run->functions),
                   format_size(run->bytes, size));
    need_memory(!line.failed);
    say("%s: %.*s (%.2f s)", archive, (int)line.size, line.data, seconds);
    free(line.data);
}

static void read_option(const struct verb *verb, int option, struct run *run)
{
    char *equals = option == 'M' ? strchr(optarg, '=') : NULL;
    switch (option) {
    case 'j':
        run->options->threads = option_count(verb, "-j needs a number of threads");
        run->options->threads = MIN(run->options->threads, MAX_THREADS);
        break;
    case 'p':
        need_memory(vec_push(&run->pids, (pid_t)option_count(verb, "--pid needs a process id")));
        break;
    case 'K':
        if (!build_id_parse(bytes_of_string(optarg), &run->kernel_id) || !run->kernel_id.size ||
            strchr(optarg, '/'))
            usage_error(verb, "--kernel-id needs a build id in hex, not '%s'", optarg);
        break;
    case 'L':
        add_label(verb, &run->options->labels);
        break;
    case 'M':
        if (!equals || equals == optarg)
            usage_error(verb, "--map-prefix needs OLD=NEW, not '%s'", optarg);
        *equals = 0;
        need_memory(vec_push(&run->options->prefix_maps, (struct prefix_map){optarg, equals + 1}));
        break;
    case 'f':
    case 'J':
        *(option == 'f' ? &run->options->force : &run->json) = true;
        break;
    default:
        recordings_option(&run->recordings, verb, option);
    }
}

static void gather_operand(const struct run *run, struct input_set *set, const char *operand)
{
    struct build_id id;
    struct error error;
    if (!run->recordings.finder_flags.finder.uses_debuginfod || strchr(operand, '/') ||
        !access(operand, F_OK)) {
        gather_path(set, operand);
    } else if (build_id_parse(bytes_of_string(operand), &id) && id.size) {
        gather_debuginfod(set, &id);
    } else {
        error_set(&error, FAULT_INVALID, "neither a build id in hex nor a file");
        gather_failed(set, operand, &error);
    }
}

/* They come last, so that the run's own files serve them. Kernels come before recordings. */
static void ingest_named(struct run *run, struct ingest_target *target, int count, char **operands,
                         const enum operand_kind *kinds)
{
    struct finder *finder = &run->recordings.finder_flags.finder;
    struct error error;
    finder->target = target;
    finder->events = (struct finder_events){run, .stored = note_named_build};
    if (!recordings_open(&run->recordings, target->path, &error)) {
        note_failure(run, target->path, &error);
        return;
    }
    for (enum operand_kind kind = OPERAND_KALLSYMS; kind <= OPERAND_CORE; kind++)
        for (int i = 0; i < count; i++)
            if (kinds[i] == kind &&
                !ingest_named_builds(&run->recordings, operands[i], kind, &run->kernel_id, &error))
                note_failure(run, operands[i], &error);
}

static void ingest_all(struct run *run, struct ingest_target *target, int count, char **operands)
{
    double start = seconds_now();
    struct input_set *set = &run->set;
    set->events = (struct gather_events){note_failure, say_warning, show_progress, run, note_input};
    run->options->opened = note_input;
    enum operand_kind *kinds = array_create((size_t)count, sizeof(*kinds));
    need_memory(kinds);
    bool names_builds = false;
    for (int i = 0; i < count; i++) {
        kinds[i] = operand_kind_of(operands[i]);
        names_builds |= kinds[i] != OPERAND_FILES;
        if (kinds[i] == OPERAND_FILES)
            gather_operand(run, set, operands[i]);
    }
    for (size_t i = 0; i < run->pids.count; i++)
        gather_process(set, run->pids.items[i]);
    need_memory(input_set_ingest(set, target, run->options, note_result));
    if (names_builds)
        ingest_named(run, target, count, operands, kinds);
    free(kinds);
    advise(run);
    summarize(run, target->path, seconds_now() - start);
    if (run->json)
        print_results(run);
    input_set_clear(set);
}

static int run_ingest(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"jobs", required_argument, NULL, 'j'},
                                            {"force", no_argument, NULL, 'f'},
                                            {"kernel-id", required_argument, NULL, 'K'},
                                            {"pid", required_argument, NULL, 'p'},
                                            RECORDING_OPTIONS,
                                            SEARCH_OPTIONS,
                                            {"label", required_argument, NULL, 'L'},
                                            {"map-prefix", required_argument, NULL, 'M'},
                                            {"json", no_argument, NULL, 'J'},
                                            HELP_OPTION,
                                            {0}};
    struct run run = {.options = &run.recordings.finder_flags.finder.ingest};
    for (int option; (option = next_option(verb, argc, argv, ":hj:f", options)) != -1;)
        read_option(verb, option, &run);
    if (argc - optind < (run.pids.count ? 1 : 2))
        usage_error(verb, "ingest needs an archive and at least one %s",
                    run.recordings.finder_flags.finder.uses_debuginfod ? "build id" : "file");

    struct ingest_target *target = NULL;
    struct error error;
    note_database(argv[optind]);
    if (ingest_target_open(argv[optind], &target, &error))
        ingest_all(&run, target, argc - optind - 1, argv + optind + 1);
    else
        run.failures = (size_t)say_error(&error);
    recordings_close(&run.recordings, !run.failures);
    ingest_target_close(target);
    strings_clear(&run.options->labels);
    for (size_t i = 0; i < run.fates.count; i++) {
        free(run.fates.items[i].name);
        free(run.fates.items[i].failure);
    }
    free(run.fates.items);
    free(run.options->prefix_maps.items);
    free(run.pids.items);
    return run.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb ingest_verb = {
    "ingest", "store the symbols of binaries and packages, or all that a recording needs",
    "usage: symlite ingest [OPTION...] ARCHIVE PATH...\n"
    "       symlite ingest [OPTION...] ARCHIVE --pid N\n"
    "       symlite ingest [OPTION...] ARCHIVE --debuginfod ID...\n\n"
    "Stores each ELF file's functions, inlined calls, lines, symbols and load segments in\n"
    "ARCHIVE, which is made if need be. A PATH may also be a directory, or a .deb, .ddeb, .rpm,\n"
    ".apk, tar or zip file. Separate debug files are found by build id and .gnu_debuglink, among\n"
    "the other inputs too. For a build that is there already, only the path is recorded, unless\n"
    "the file has more to give.\n\n"
    "For a recording or a core dump, the builds that it names are taken from this machine.\n"
    "/proc/kallsyms, or a copy, gives the names of the kernel and its modules.\n\n"
    "  -j, --jobs N           use N threads (default: every core)\n"
    "  -f, --force            read and store a build even if it is there already\n"
    "  --debug-dir DIR        look for debug, dwz, .dwo and .dwp files in DIR too\n"
    "  --pid N                ingest all that process N has mapped\n"
    "  --debuginfod           fetch each ID, and what a recording lacks, from DEBUGINFOD_URLS\n"
    "  --label LABEL          tag the builds, for merge and prune\n"
    "  --map-prefix OLD=NEW   rewrite source paths that start with OLD\n"
    "  --kernel-id ID         the build id of the kernel that a copy of kallsyms is of\n"
    "  --json                 one array, with an object for each input\n"
    "--debug-dir, --pid, --label and --map-prefix may be repeated. For recordings and "
    "cores:\n" RECORDING_HELP "\nExamples:\n"
    "  symlite ingest symbols.db ./server /lib/x86_64-linux-gnu/libc.so.6\n"
    "  symlite ingest symbols.db perf.data\n"
    "  symlite ingest --label v2.4 symbols.db server_2.4_amd64.deb server-dbgsym_2.4_amd64.deb\n"
    "  symlite ingest --map-prefix /build/ci-1832=/src --debug-dir build/debug symbols.db dist/\n",
    run_ingest};
