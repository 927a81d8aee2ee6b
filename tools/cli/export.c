/* symlite export */
#include "tools/export/export.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "ext/query/status.h"
#include "ingest/parallel.h"
#include "ingest/scratch.h"
#include "schema/base/path.h"
#include "tools/cli/archives.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress.h"
#include "tools/output/text.h"

/* A build has only so many slices. The cache is each thread's. */
enum { MOST_THREADS = 8, CACHE_BYTES = 24 << 20 };

struct exporting {
    const char *archive, *output, *tree;
    bool is_breakpad;
    strings labels;
    struct symlite *handles[MOST_THREADS];
    struct export_source source;
    build_ids ids;
    size_t failures;
};

static bool cannot_write(struct error *error)
{
    return fail(error, FAULT_IO, "cannot write it: %s", strerror(errno));
}

static bool copy_to_stream(int from, FILE *stream, struct error *error)
{
    char data[64 << 10];
    ssize_t size;
    for (off_t at = 0; (size = pread(from, data, sizeof(data), at)) > 0; at += size)
        if (fwrite(data, 1, (size_t)size, stream) != (size_t)size)
            return cannot_write(error);
    return !size || cannot_write(error);
}

/* libelf needs a file of its own, in which it can seek. */
static bool write_debug_file(const struct export_source *source, FILE *stream, struct error *error)
{
    struct stat status;
    int descriptor = fileno(stream);
    if (!fstat(descriptor, &status) && S_ISREG(status.st_mode) && !status.st_size &&
        !(fcntl(descriptor, F_GETFL) & O_APPEND))
        return export_debug_file(source, descriptor, error);
    if ((descriptor = scratch_create(NULL)) < 0)
        return fail(error, FAULT_IO, "%s: %s", temporary_directory(), strerror(errno));
    bool ok =
        export_debug_file(source, descriptor, error) && copy_to_stream(descriptor, stream, error);
    close(descriptor);
    return ok;
}

/* No lock is held between blocks, so an ingest may have improved the build meanwhile. */
static bool is_unchanged(const struct export_source *source, struct error *error)
{
    bool ok = true;
    for (unsigned i = 0; ok && i < source->threads; i++) {
        struct build_outline now;
        ok = outline_read(source->handles[i]->engine, &source->outline->record.id, &now, error);
        if (ok && now.signature != source->outline->signature)
            ok = fail(error, FAULT_IO, "it was ingested again meanwhile; try once more");
        outline_clear(&now);
    }
    return ok;
}

static bool write_to_stream(const struct exporting *work, FILE *stream, struct error *error)
{
    return (work->is_breakpad ? export_breakpad : write_debug_file)(&work->source, stream, error) &&
           is_unchanged(&work->source, error) && (!fflush(stream) || cannot_write(error));
}

/* Of ELF files, only an earlier export is replaced: any other may have more than the archive. */
static bool write_to_file(const struct exporting *work, const char *path, struct error *error)
{
    const char *reason = why_not_replace(path);
    if (reason && !is_exported_file(path))
        return fail(error, FAULT_INVALID, "the export would overwrite %s %s", reason, path);
    struct replacement file;
    if (!replacement_open(path, &file, error))
        return false;
    file.is_export = true;
    bool ok = write_to_stream(work, file.stream, error);
    if (!ok && error->fault == FAULT_IO)
        error_prefix(error, "%s", path);
    return replacement_close(&file, ok, error);
}

static char *path_in_tree(const struct exporting *work, const struct build_outline *outline)
{
    char hex[BUILD_ID_HEX_SIZE], id[BREAKPAD_ID_SIZE], name[BREAKPAD_NAME_SIZE], *path;
    build_id_format(&outline->record.id, hex);
    breakpad_name(outline, name);
    need_memory((work->is_breakpad ? asprintf(&path, "%s/%s/%s/%s.sym", work->tree, name,
                                              breakpad_id(&outline->record.id, id), name)
                                   : asprintf(&path, "%s/.build-id/%.2s/%s.debug", work->tree, hex,
                                              hex + 2)) >= 0);
    return path;
}

static bool make_parents(char *path, struct error *error)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        if (mkdir(path, 0777) && errno != EEXIST)
            return fail(error, FAULT_IO, "%s: cannot make the directory: %s", path,
                        strerror(errno));
    }
    return true;
}

static bool write_build(struct exporting *work, struct error *error)
{
    if (!work->tree)
        return strcmp(work->output, "-") ? write_to_file(work, work->output, error)
                                         : write_to_stream(work, stdout, error);
    char *path = path_in_tree(work, work->source.outline);
    bool ok = make_parents(path, error) && write_to_file(work, path, error);
    free(path);
    return ok;
}

static void warn_of_gaps(const struct exporting *work, const char *name)
{
    const struct build_outline *outline = work->source.outline;
    if (work->tree && !outline_has_gnu_id(outline))
        say("warning: %s has no GNU build id, so no tool looks for it in a tree; export it with -o",
            name);
    if (work->is_breakpad && !(record_total(&outline->record).contents & CONTENTS_UNWIND))
        say("warning: the archive has no unwind rules for %s, so it gets no CFI records", name);
}

static bool export_build(struct exporting *work, const struct build_id *id, struct error *error)
{
    struct build_outline outline;
    char hex[BUILD_ID_HEX_SIZE];
    work->source.outline = &outline;
    bool is_known = outline_read(work->handles[0]->engine, id, &outline, error),
         ok = is_known && write_build(work, error);
    if (is_known && !ok && error->fault != FAULT_CORRUPT)
        error_prefix(error, "%s: cannot export %s", outline.archive,
                     outline.path ?: build_id_format(id, hex));
    if (ok)
        warn_of_gaps(work, outline.path ?: build_id_format(id, hex));
    outline_clear(&outline);
    work->source.outline = NULL;
    return ok;
}

static bool list_archive(void *context, struct archive *archive, struct error *error)
{
    struct exporting *work = context;
    if (!work->labels.count)
        return list_builds(archive, &work->ids, error);
    bool present, ok = archive_begin_read(archive, &present, error);
    for (size_t i = 0; ok && i < work->labels.count; i++)
        ok = catalog_match(archive, MATCH_LABEL, work->labels.items[i], &work->ids, error);
    archive_end_read(archive);
    return ok;
}

static void choose_builds(struct exporting *work, char **names, int count)
{
    struct error error;
    if (!count || work->labels.count)
        work->failures += for_each_archive(work->archive, FILES_BY_NAME, list_archive, work);
    if (work->labels.count && !work->ids.count && !work->failures) {
        say("no build in %s has the label '%s'", work->archive, work->labels.items[0]);
        work->failures++;
    }
    for (int i = 0; i < count; i++)
        if (!resolve_build(work->handles[0], work->archive, names[i], &work->ids, &error))
            work->failures += (size_t)say_error(&error);
    build_ids_sort(&work->ids);
}

static void export_all(struct exporting *work)
{
    struct error error;
    size_t written = 0;
    double start = seconds_now();
    for (size_t i = 0; i < work->ids.count; i++) {
        if (work->tree)
            progress_show(basename(work->archive), "exporting", i, work->ids.count);
        if (export_build(work, &work->ids.items[i], &error))
            written++;
        else
            work->failures += (size_t)say_error(&error);
    }
    if (work->tree)
        say("%s: %zu build%s exported%s (%.2f s)", work->tree, written, plural(written),
            work->failures ? ", with failures" : "", seconds_now() - start);
}

static void read_options(struct exporting *work, const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"tree", required_argument, NULL, 'T'},
                                            {"format", required_argument, NULL, 'f'},
                                            {"label", required_argument, NULL, 'L'},
                                            {"jobs", required_argument, NULL, 'j'},
                                            HELP_OPTION,
                                            {0}};
    for (int option; (option = next_option(verb, argc, argv, ":ho:f:j:", options)) != -1;) {
        if (option == 'f' && !(work->is_breakpad = !strcmp(optarg, "breakpad")) &&
            strcmp(optarg, "debug") != 0)
            usage_error(verb, "unknown format '%s'; there are debug and breakpad", optarg);
        else if (option == 'L')
            add_label(verb, &work->labels);
        else if (option == 'j')
            work->source.threads = option_count(verb, "--jobs needs a number of threads");
        else if (option != 'f')
            *(option == 'o' ? &work->output : &work->tree) = optarg;
    }
    if (!work->output == !work->tree || (work->tree && !*work->tree))
        usage_error(verb, "export needs either -o FILE or --tree DIR");
    if (work->tree ? argc == optind : argc - optind != 2 || work->labels.count)
        usage_error(verb,
                    "export needs an archive and one build, or with --tree any number of builds");
    if (work->output && !strcmp(work->output, "-") && !work->is_breakpad && isatty(STDOUT_FILENO))
        usage_error(verb, "a debug file is binary: give -o FILE, or redirect it");
    work->archive = argv[optind];
    work->source.threads = work->is_breakpad ? 1 : MIN(MAX(work->source.threads, 1), MOST_THREADS);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct exporting work = {.source = {work.handles, .threads = core_count()}};
    read_options(&work, verb, argc, argv);
    note_input_path(work.archive);
    struct symlite_options only = {sizeof(only), SYMLITE_IGNORE_PATH, CACHE_BYTES};
    struct error error;
    for (unsigned i = 0; !work.failures && i < work.source.threads; i++)
        if (!succeeded(symlite_open(work.archive, &only, &work.handles[i]), &error))
            work.failures += (size_t)say_error(&error);
    if (!work.failures) {
        choose_builds(&work, argv + optind + 1, argc - optind - 1);
        export_all(&work);
    }
    for (unsigned i = 0; i < work.source.threads; i++)
        symlite_close(work.handles[i]);
    strings_clear(&work.labels);
    free(work.ids.items);
    return work.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb export_verb = {
    "export", "write a build as a debug file for other tools",
    "usage: symlite export [OPTION...] ARCHIVE BUILD -o FILE\n"
    "       symlite export [OPTION...] ARCHIVE --tree DIR [BUILD...]\n\n"
    "Writes an ELF debug file from the archive alone, for gdb, perf, valgrind and others. It has\n"
    "the symbols, functions, inlined calls, lines and unwind rules, but no types or variables.\n\n"
    "  -o, --output FILE            where to write it; - is standard output\n"
    "  --tree DIR                   write these builds, or all, below DIR/.build-id\n"
    "  --label LABEL                with a tree, the builds with this label; may be repeated\n"
    "  -f, --format debug|breakpad  a Breakpad symbol file is for minidumps\n"
    "  -j, --jobs N                 threads (default: one for each core)\n\n"
    "Examples:\n"
    "  symlite export symbols.db server -o server.debug\n"
    "  symlite export symbols.db --tree debug && gdb -iex 'set debug-file-directory debug' "
    "server\n",
    run};
