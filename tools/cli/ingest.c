/* symlite ingest */
#include "ingest/ingest.h"

#include <sys/stat.h>

#include "ingest/parallel.h"
#include "tools/cli/cli.h"
#include "tools/cli/progress.h"
#include "tools/text.h"

struct run {
    struct ingest_options options;
    bool json;
    const char *current;
    size_t outcomes[INGEST_COMPANION + 1], failures, functions, bytes;
    struct buffer out;
};

static void warn(void *context, const char *message)
{
    (void)context;
    say("warning: %s", message);
}

static void show_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    progress_show(basename(((struct run *)context)->current), stage, done, total);
}

static void put_json_result(struct run *run, const char *path, const struct ingest_result *result,
                            const char *failure)
{
    static const char *const words[] = {"added", "improved", "known", "companion"};
    char hex[BUILD_ID_HEX_SIZE];
    put_text(&run->out, run->out.size > 1 ? ",\n{\"path\":" : "\n{\"path\":");
    put_json_string(&run->out, path);
    put_format(&run->out,
               ",\"status\":\"%s\",\"build_id\":", failure ? "failed" : words[result->outcome]);
    put_json_string(&run->out, !failure && result->record.id.size
                                   ? build_id_format(&result->record.id, hex)
                                   : NULL);
    put_format(&run->out,
               ",\"functions\":%zu,\"bytes\":%zu,\"error\":", failure ? 0 : result->functions,
               failure ? 0 : result->bytes);
    put_json_string(&run->out, failure);
    put_u8(&run->out, '}');
}

static void ingest_one(struct run *run, struct ingest_target *target, const char *path)
{
    struct ingest_result result;
    struct error error;
    run->current = path;
    bool ok = ingest_file(target, path, &run->options, &result, &error);
    if (run->json)
        put_json_result(run, path, &result, ok ? NULL : error.message);
    if (!ok) {
        say_error(&error);
        run->failures++;
        return;
    }
    run->outcomes[result.outcome]++;
    run->functions += result.functions;
    run->bytes += result.bytes;
    if (result.wants_binary)
        say("note: %s is a debug-only file and cannot tell file offsets; for sym_from_offset, also "
            "ingest the stripped binary with the same build id",
            path);
}

static void summarize(const struct run *run, const char *archive, double seconds)
{
    const struct {
        size_t count;
        const char *what;
    } extras[] = {{run->outcomes[INGEST_IMPROVED], "improved"},
                  {run->outcomes[INGEST_KNOWN], "already there"},
                  {run->outcomes[INGEST_COMPANION], "skipped (.dwo, .dwp or dwz)"},
                  {run->failures, "failed"}};
    struct buffer line = {0};
    size_t added = run->outcomes[INGEST_ADDED];
    put_format(&line, "%zu build%s added", added, added == 1 ? "" : "s");
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        if (extras[i].count)
            put_format(&line, ", %zu %s", extras[i].count, extras[i].what);
    char size[SIZE_TEXT_SIZE];
    if (run->bytes)
        put_format(&line, "; %zu function%s in %s", run->functions, run->functions == 1 ? "" : "s",
                   format_size(run->bytes, size));
    need_memory(!line.failed);
    say("%s: %.*s (%.2f s)", archive, (int)line.size, line.data, seconds);
    free(line.data);
}

static void read_options(const struct verb *verb, int argc, char **argv, struct run *run)
{
    static const struct option options[] = {{"jobs", required_argument, NULL, 'j'},
                                            {"force", no_argument, NULL, 'f'},
                                            {"debug-dir", required_argument, NULL, 'D'},
                                            {"json", no_argument, NULL, 'J'},
                                            HELP_OPTION,
                                            {0}};
    for (int option; (option = next_option(verb, argc, argv, ":hj:f", options)) != -1;) {
        char *end;
        struct stat status;
        if (option == 'j') {
            unsigned long threads = strtoul(optarg, &end, 10);
            if (*end || !threads || optarg[0] == '-')
                usage_error(verb, "-j needs a number of threads, 1 or more, not '%s'", optarg);
            run->options.threads = (unsigned)MIN(threads, MAX_THREADS);
        } else if (option == 'D') {
            if (stat(optarg, &status) || !S_ISDIR(status.st_mode))
                say("warning: --debug-dir %s is not a directory", optarg);
            need_memory(strings_add(&run->options.debug_dirs, "%s", optarg));
        } else {
            *(option == 'f' ? &run->options.force : &run->json) = true;
        }
    }
    if (argc - optind < 2)
        usage_error(verb, "ingest needs an archive and at least one file");
}

static int run_ingest(const struct verb *verb, int argc, char **argv)
{
    struct run run = {.options = {.warn = warn, .progress = show_progress, .context = &run}};
    read_options(verb, argc, argv, &run);
    double start = seconds_now();
    struct ingest_target *target = NULL;
    struct error error;
    if (ingest_target_open(argv[optind], &target, &error)) {
        put_text(&run.out, run.json ? "[" : "");
        for (int i = optind + 1; i < argc; i++)
            ingest_one(&run, target, argv[i]);
        put_text(&run.out, run.json ? "\n]\n" : "");
        summarize(&run, argv[optind], seconds_now() - start);
        need_memory(!run.out.failed);
        buffer_write(&run.out, stdout);
    } else {
        run.failures = (size_t)say_error(&error);
    }
    ingest_target_close(target);
    strings_clear(&run.options.debug_dirs);
    free(run.out.data);
    return run.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb ingest_verb = {
    "ingest", "store the symbols of binaries and debug files",
    "usage: symlite ingest [OPTION...] ARCHIVE PATH...\n\n"
    "Stores each ELF file's functions, inlined calls, lines, symbols and load segments in\n"
    "ARCHIVE, which is made if need be. Separate debug files are found by build id and\n"
    ".gnu_debuglink. For a build that is there already, only the path is recorded, unless the\n"
    "file has more to give.\n\n"
    "  -j, --jobs N      use N threads (default: every core)\n"
    "  -f, --force       read and store a build even if it is there already\n"
    "  --debug-dir DIR   look for debug, dwz, .dwo and .dwp files in DIR too; may be repeated\n"
    "  --json            one array, with an object for each input\n\n"
    "Examples:\n"
    "  symlite ingest symbols.db ./server /lib/x86_64-linux-gnu/libc.so.6\n"
    "  symlite ingest --debug-dir build/debug symbols.db dist/app\n",
    run_ingest};
