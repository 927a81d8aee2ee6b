/* symlite merge */
#include <errno.h>
#include <sys/stat.h>

#include "ingest/combine/admit.h"
#include "schema/archive/tables.h"
#include "tools/cli/archives.h"
#include "tools/cli/download.h"
#include "tools/cli/download_build.h"
#include "tools/cli/meanings.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress.h"
#include "tools/output/text.h"

/* Small builds share a transaction, since a commit costs more than copying one of them. They are
 * read first, so that no two archives are ever locked at once. */
enum { BATCH_BYTES = 16 << 20, BATCH_BUILDS = 1024 };

enum { REFUSED = ADMIT_KNOWN + 1 };

struct merge {
    const char *path;
    bool split, force;
    strings names, labels;
    build_ids ids; /* what the names mean */
    strings urls;  /* the sources that are */
    bool *labels_seen;
    struct build_report report;

    struct archive *target;
    VEC(struct build_copy) batch;
    strings batch_sources;                /* the archive that each came from */
    uint8_t batch_outcomes[BATCH_BUILDS]; /* an enum admission_outcome, or REFUSED */
    int64_t batch_written[BATCH_BUILDS];  /* the bytes that each has added to the target */
    int64_t batch_bytes;
    size_t outcomes[ADMIT_KNOWN + 1], failures;
    bool target_failed;
};

static void note(struct merge *merge, const struct build_copy *build, const char *status,
                 int64_t bytes, const char *problem)
{
    const strings *paths = build->paths.count ? &build->paths : &build->debug_paths;
    if (merge->report.json)
        report_build(&merge->report, &build->record.id, status,
                     paths->count ? paths->items[0] : NULL, bytes, problem);
}

/* "Already there" is the word on which people delete the source, so it is never said of a damaged
 * copy. Fails with FAULT_CORRUPT for one. */
static bool target_is_sound(struct merge *merge, const struct build_id *id, struct error *error)
{
    struct build_copy copy = {0};
    bool sound = copy_read(merge->target, id, &copy, error);
    copy_clear(&copy);
    return sound;
}

/* The other builds still go in. */
static void refuse(struct merge *merge, const struct build_copy *build, const struct error *cause,
                   uint8_t *ret)
{
    note(merge, build, "failed", 0, cause->message);
    merge->failures++;
    *ret = REFUSED;
}

static bool refuse_damaged(struct merge *merge, const struct build_copy *build, uint8_t *ret,
                           const struct error *error)
{
    if (error->fault != FAULT_CORRUPT)
        return false;
    say("%s; %s", error->message,
        merge->force ? "the source has too little to replace it: 'remove' it first"
                     : "--force replaces it");
    refuse(merge, build, error, ret);
    return true;
}

/* Say which of a source's builds a message is about. */
static void name_build(const struct build_copy *build, const char *source, struct error *message)
{
    const strings *paths = build->paths.count ? &build->paths : &build->debug_paths;
    error_prefix(message, "%s: %s", source, paths->count ? paths->items[0] : "a build");
}

static bool write_build(struct merge *merge, size_t index, struct error *error)
{
    const struct build_copy *build = &merge->batch.items[index];
    const char *source = merge->batch_sources.items[index];
    uint8_t *outcome = &merge->batch_outcomes[index];
    bool was_sound = target_is_sound(merge, &build->record.id, error);
    if (!was_sound && (!merge->force || error->fault != FAULT_CORRUPT))
        return refuse_damaged(merge, build, outcome, error);
    struct admission admission;
    if (!admit_copy(merge->target, build, merge->force, &admission, error)) {
        if (error->fault != FAULT_AMBIGUOUS)
            return false;
        name_build(build, source, error);
        say("%s", error->message);
        refuse(merge, build, error, outcome);
        return true;
    }
    *outcome = (uint8_t)admission.outcome;
    merge->batch_written[index] = admission.record.written;
    if (admission.notice.message[0]) {
        name_build(build, source, &admission.notice);
        say("warning: %s", admission.notice.message);
    }
    if (was_sound || target_is_sound(merge, &build->record.id, error))
        return true;
    return refuse_damaged(merge, build, outcome, error);
}

static bool write_batch(struct merge *merge, struct error *error)
{
    bool ok = archive_begin_write(merge->target, error);
    if (!ok)
        return false;
    for (size_t i = 0; ok && i < merge->batch.count; i++)
        ok = write_build(merge, i, error);
    return archive_end_write(merge->target, ok, error);
}

static bool open_target(struct merge *merge, struct error *error)
{
    if (!merge->split)
        return merge->target || archive_open(merge->path, ARCHIVE_CREATE, &merge->target, error);
    if (mkdir(merge->path, 0777) && errno != EEXIST)
        return fail(error, FAULT_IO, "%s: cannot make the directory: %s", merge->path,
                    strerror(errno));
    archive_close(merge->target);
    merge->target = NULL;
    char hex[BUILD_ID_HEX_SIZE], *path;
    need_memory(asprintf(&path, "%s/%s.db", merge->path,
                         build_id_format(&merge->batch.items[0].record.id, hex)) >= 0);
    bool ok = archive_open(path, ARCHIVE_CREATE, &merge->target, error);
    free(path);
    return ok;
}

static void flush(struct merge *merge)
{
    static const char *const words[] = {"added", "improved", "known"};
    struct error error;
    bool ok = !merge->batch.count || (open_target(merge, &error) && write_batch(merge, &error));
    if (!ok) {
        merge->failures += (size_t)say_error(&error);
        merge->target_failed = !merge->split || error.fault == FAULT_IO;
    }
    for (size_t i = 0; i < merge->batch.count; i++) {
        uint8_t outcome = merge->batch_outcomes[i];
        if (outcome != REFUSED) {
            merge->outcomes[outcome] += ok;
            note(merge, &merge->batch.items[i], ok ? words[outcome] : "failed",
                 ok ? merge->batch_written[i] : 0, ok ? NULL : error.message);
        }
        merge->batch_outcomes[i] = ADMIT_KNOWN;
        copy_clear(&merge->batch.items[i]);
    }
    merge->batch.count = 0;
    strings_clear(&merge->batch_sources);
    merge->batch_bytes = 0;
}

/* Takes over the build. */
static void enqueue(struct merge *merge, const char *source, struct build_copy *build)
{
    need_memory(vec_push(&merge->batch, *build));
    need_memory(strings_add(&merge->batch_sources, "%s", source));
    merge->batch_bytes += record_total(&build->record).bytes;
    *build = (struct build_copy){0};
    if (merge->split || merge->batch.count == BATCH_BUILDS || merge->batch_bytes >= BATCH_BYTES)
        flush(merge);
}

/* Damage is never copied. */
static void take_build(struct merge *merge, struct archive *source, const struct build_id *id)
{
    struct build_copy build = {0};
    struct error error;
    bool present;
    bool ok = archive_begin_read(source, &present, &error) && copy_read(source, id, &build, &error);
    archive_end_read(source);
    if (!ok && build.has_layers && error.fault == FAULT_CORRUPT) {
        say("%s; it is copied without some of its paths or labels", error.message);
        merge->failures++;
        ok = true;
    }
    if (!ok) {
        merge->failures += (size_t)say_error(&error);
        build.record.id = *id;
        note(merge, &build, "failed", 0, error.message);
    }
    if (ok && build.record.layer_count)
        enqueue(merge, archive_name(source), &build);
    copy_clear(&build);
}

static bool choose_builds(struct merge *merge, struct archive *source, build_ids *ret,
                          struct error *error)
{
    if (!merge->names.count && !merge->labels.count)
        return list_builds(source, ret, error);
    for (size_t i = 0; i < merge->ids.count; i++)
        need_memory(vec_push(ret, merge->ids.items[i]));
    bool ok = true;
    for (size_t i = 0; ok && i < merge->labels.count; i++) {
        bool seen;
        ok = archive_has_label(source, merge->labels.items[i], &seen, error) &&
             catalog_match(source, MATCH_LABEL, merge->labels.items[i], ret, error);
        merge->labels_seen[i] |= seen;
    }
    archive_end_read(source);
    return ok;
}

struct stored_build {
    int64_t first_block;
    struct build_id id;
};

static int compare_stored(const void *left, const void *right)
{
    const struct stored_build *a = left, *b = right;
    return COMPARE(a->first_block, b->first_block)
               ?: bytes_compare(build_id_bytes(&a->id), build_id_bytes(&b->id));
}

/* A build differs least from the one that was stored before it. Whatever cannot be read here fails
 * again when it is copied. */
static void sort_as_stored(struct archive *source, build_ids *ids)
{
    struct stored_build *builds = array_create(ids->count, sizeof(*builds));
    need_memory(builds);
    struct error ignored;
    bool present;
    bool is_readable = archive_begin_read(source, &present, &ignored) && present;
    for (size_t i = 0; i < ids->count; i++) {
        struct build_record record;
        builds[i].id = ids->items[i];
        if (is_readable && catalog_read(source, &ids->items[i], &record, &ignored))
            builds[i].first_block = record.layers[0].first_block;
    }
    archive_end_read(source);
    qsort(builds, ids->count, sizeof(*builds), compare_stored);
    for (size_t i = 0; i < ids->count; i++)
        ids->items[i] = builds[i].id;
    free(builds);
}

/* What can be listed of a damaged source is still copied. */
static bool merge_source(void *context, struct archive *source, struct error *error)
{
    struct merge *merge = context;
    bool present;
    bool ok = archive_begin_read(source, &present, error) &&
              (!present || tables_check_keepable(source, error));
    archive_end_read(source);
    build_ids ids = {0};
    ok = ok && choose_builds(merge, source, &ids, error);
    sort_as_stored(source, &ids);
    for (size_t i = 0; !merge->target_failed && i < ids.count; i++) {
        progress_show(basename(archive_name(source)), "copying", i, ids.count);
        take_build(merge, source, &ids.items[i]);
    }
    free(ids.items);
    return ok;
}

/* An archive that a URL names is a source like any file. */
static bool merge_download(struct merge *merge, const char *url, struct error *error)
{
    struct archive *source = NULL;
    bool ok = download_archive(url, NULL, &source, error) && merge_source(merge, source, error);
    archive_close(source);
    return ok;
}

static void resolve_names(struct merge *merge, int count, char **sources)
{
    struct meaning *meanings = find_meanings(&merge->names, count, sources);
    for (size_t i = 0; i < merge->names.count; i++) {
        struct error *error = &meanings[i].error;
        struct build_copy build = {0};
        char *source = NULL;
        if (meanings[i].is_found) {
            need_memory(vec_push(&merge->ids, meanings[i].id));
        } else if (merge->urls.count && error->fault == FAULT_NOT_FOUND &&
                   download_build(&merge->urls, merge->names.items[i], &build, &source, error)) {
            enqueue(merge, source, &build);
        } else {
            merge->failures += (size_t)say_error(error);
            if (build_id_parse(bytes_of_string(merge->names.items[i]), &build.record.id))
                note(merge, &build, "failed", 0, error->message);
        }
        free(source);
    }
    build_ids_sort(&merge->ids);
    free(meanings);
}

static void merge_all(struct merge *merge, int count, char **sources)
{
    struct error error;
    double start = seconds_now();
    resolve_names(merge, count, sources);
    for (int i = 0; i < count && !merge->target_failed; i++) {
        if (!is_url(sources[i]))
            merge->failures += for_each_archive(sources[i], FILES_BY_AGE, merge_source, merge);
        else if (is_url_of_archive(sources[i]) && (merge->labels.count || !merge->names.count) &&
                 !merge_download(merge, sources[i], &error))
            merge->failures += (size_t)say_error(&error);
    }
    flush(merge);
    for (size_t i = 0; i < merge->labels.count && !merge->target_failed; i++) {
        if (merge->labels_seen[i])
            continue;
        say("no build in %s has the label '%s'", count > 1 ? "the sources" : sources[0],
            merge->labels.items[i]);
        merge->failures++;
    }
    /* Merging nothing still makes an archive. */
    if (!merge->target && !merge->split && !merge->failures &&
        !(open_target(merge, &error) && write_batch(merge, &error)))
        merge->failures += (size_t)say_error(&error);
    if (merge->report.json)
        report_finish(&merge->report, false);
    size_t added = merge->outcomes[ADMIT_ADDED];
    say("%s: %zu build%s added, %zu improved, %zu already there%s (%.2f s)", merge->path, added,
        plural(added), merge->outcomes[ADMIT_IMPROVED], merge->outcomes[ADMIT_KNOWN],
        merge->failures ? ", with failures" : "", seconds_now() - start);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"build", required_argument, NULL, 'B'},
                                            {"id", required_argument, NULL, 'B'},
                                            {"label", required_argument, NULL, 'L'},
                                            {"split", no_argument, NULL, 'S'},
                                            {"force", no_argument, NULL, 'f'},
                                            {"json", no_argument, NULL, 'J'},
                                            HELP_OPTION,
                                            {0}};
    struct merge merge = {0};
    for (int option; (option = next_option(verb, argc, argv, ":hf", options)) != -1;) {
        if (option == 'B')
            need_memory(strings_add(&merge.names, "%s", optarg));
        else if (option == 'L')
            add_label(verb, &merge.labels);
        merge.split |= option == 'S';
        merge.force |= option == 'f';
        merge.report.json |= option == 'J';
    }
    if (argc - optind < 2)
        usage_error(verb, "merge needs an archive and at least one source");
    merge.path = argv[optind];
    if (is_url(merge.path))
        usage_error(verb, "the archive to write comes first, and cannot be a URL");
    note_database(merge.path);
    for (int i = optind + 1; i < argc; i++) {
        if (is_url(argv[i]) && !is_url_of_archive(argv[i]) && !merge.names.count)
            usage_error(verb, "a server cannot list its builds: give --build ID");
        if (is_url(argv[i]))
            need_memory(strings_add(&merge.urls, "%s", argv[i]));
        else
            note_input_path(argv[i]);
    }
    need_memory((merge.labels_seen = calloc(merge.labels.count + 1, sizeof(bool))));
    merge_all(&merge, argc - optind - 1, argv + optind + 1);

    archive_close(merge.target);
    strings_clear(&merge.names);
    strings_clear(&merge.urls);
    strings_clear(&merge.labels);
    free(merge.labels_seen);
    free(merge.ids.items);
    free(merge.batch.items);
    return merge.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb merge_verb = {
    "merge", "copy builds from other archives, or cut a small archive from a large one",
    "usage: symlite merge [OPTION...] ARCHIVE SOURCE...\n\n"
    "Copies builds, with their paths, labels and ages, into ARCHIVE, which is made if need be.\n"
    "Each is verified, and stored as a difference from a similar build if ARCHIVE has one. A\n"
    "build that both have ends with the best of both; a different program with a build id that\n"
    "ARCHIVE has is refused. A SOURCE is an archive or a directory of them, and is not changed.\n"
    "It may also be the URL of an archive, or of a server that has URL/ID.db for each build.\n\n"
    "  --build, --id BUILD   copy this build: an id or prefix, a path or file name, or LABEL:PATH\n"
    "  --label LABEL         copy the builds with this label\n"
    "  --split               ARCHIVE is a directory: write an archive for each build, ID.db\n"
    "  -f, --force           replace what is there, even a damaged build or a different program\n"
    "  --json                one array, with an object for each build\n"
    "--build and --label may be repeated. With neither, every build is copied.\n\n"
    "Examples:\n"
    "  symlite merge all.db today.db\n"
    "  symlite merge --label v2.4 v2.4.db all.db\n"
    "  symlite merge mine.db http://symbols.example.com --build 61afbbf083896b5d115675d1f2b7bf48\n"
    "  symlite merge --split /srv/symbols all.db\n",
    run};
