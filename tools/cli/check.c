/* symlite check */
#include "schema/archive/copy.h"
#include "tools/cli/archives.h"
#include "tools/cli/progress.h"
#include "tools/output/text.h"

struct check {
    struct build_report report;
    size_t builds, damaged, blocks;
    uint64_t bytes;
};

/* A lock for each build, so that writers are not kept waiting for the whole run. */
static bool check_build(struct check *check, struct archive *archive, const struct build_id *id,
                        struct error *error)
{
    struct build_copy build = {0};
    strings paths = {0};
    struct error ignored;
    bool present;
    bool sound =
        archive_begin_read(archive, &present, error) && copy_read(archive, id, &build, error);
    catalog_paths(archive, id, &paths, &ignored);
    archive_end_read(archive);

    bool is_damage = !sound && error->fault == FAULT_CORRUPT;
    struct layer_record total = record_total(&build.record);
    if (is_damage || (sound && build.record.layer_count)) {
        check->builds++;
        check->damaged += is_damage;
        check->blocks += sound ? (size_t)total.blocks : 0;
        check->bytes += sound ? (uint64_t)total.bytes : 0;
        if (is_damage || check->report.json)
            report_build(&check->report, id, sound ? "ok" : "damaged",
                         paths.count ? paths.items[0] : NULL, sound ? total.bytes : 0,
                         sound ? NULL : error->message);
    }
    if (is_damage)
        say_error(error);
    strings_clear(&paths);
    copy_clear(&build);
    return sound || is_damage;
}

/* SQLite's own check finds what has no checksum of ours: broken pages, and indexes that are off. */
static bool check_pages(struct archive *archive, struct error *error)
{
    progress_show(basename(archive_name(archive)), "checking pages", 0, 0);
    sqlite3_stmt *query = archive_prepare(archive, "PRAGMA integrity_check(1)", error);
    bool ok = query && archive_step(archive, query, error) == STEP_ROW;
    const char *verdict = ok ? (const char *)sqlite3_column_text(query, 0) ?: "" : "ok";
    if (strcmp(verdict, "ok") != 0)
        ok = fail(error, FAULT_CORRUPT, "%s: the archive is damaged: %s", archive_name(archive),
                  strchr(verdict, '\n') ? strchr(verdict, '\n') + 1 : verdict);
    archive_end_read(archive);
    return ok;
}

static bool check_archive(void *context, struct archive *archive, struct error *error)
{
    build_ids ids = {0};
    struct error listing;
    bool listed = list_builds(archive, &ids, &listing), ok = true;
    for (size_t i = 0; ok && i < ids.count; i++) {
        progress_show(basename(archive_name(archive)), "checking", i, ids.count);
        ok = check_build(context, archive, &ids.items[i], error);
    }
    free(ids.items);
    if (!listed)
        *error = listing;
    return ok && listed && check_pages(archive, error);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'J'}, HELP_OPTION, {0}};
    struct check check = {0};
    while (next_option(verb, argc, argv, ":h", options) != -1)
        check.report.json = true;
    if (argc - optind != 1)
        usage_error(verb, "check needs one archive");

    size_t failures = for_each_archive(argv[optind], FILES_BY_NAME, check_archive, &check);
    report_finish(&check.report, false);
    char size[SIZE_TEXT_SIZE];
    if (check.damaged && !failures)
        say("%s: %zu of %zu build%s damaged; 'ingest --force' or 'merge --force' repairs one, "
            "'remove' drops it",
            argv[optind], check.damaged, check.builds, plural(check.builds));
    else if (!failures)
        say("%s: ok: %zu build%s, %zu block%s, %s", argv[optind], check.builds,
            plural(check.builds), check.blocks, plural(check.blocks),
            format_size(check.bytes, size));
    else if (check.builds)
        say("%s: the %zu build%s that could be read can be saved with 'merge'", argv[optind],
            check.builds, plural(check.builds));
    return failures || check.damaged ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb check_verb = {
    "check", "verify every block, and name each damaged build",
    "usage: symlite check [--json] ARCHIVE\n\n"
    "Verifies each build's record, decodes each of its blocks, and has SQLite check the file.\n"
    "Prints the damaged builds, and exits with 1 if anything is wrong. ARCHIVE may be a\n"
    "directory of archives.\n\n"
    "  --json   one array, with an object for each build, sound or not\n\n"
    "Examples:\n"
    "  symlite check symbols.db\n"
    "  symlite check --json symbols.db | jq -r '.[] | select(.status != \"ok\").build_id'\n",
    run};
