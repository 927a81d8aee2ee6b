#include "tools/cli/removal.h"

#include <sys/stat.h>

#include "schema/store.h"
#include "tools/text.h"

enum { SMALL_FILE_SIZE = 16 << 20 };

static bool query_number(struct archive *archive, const char *sql, int64_t *ret,
                         struct error *error)
{
    sqlite3_stmt *query = archive_prepare(archive, sql, error);
    if (!query || archive_step(archive, query, error) == STEP_FAILED)
        return false;
    *ret = sqlite3_column_int64(query, 0);
    sqlite3_reset(query);
    return true;
}

static int64_t file_size(const char *path)
{
    struct stat status;
    return stat(path, &status) ? 0 : status.st_size;
}

/* Debian's SQLite zeroes freed pages by default, which would take each through memory and the
 * journal. The pages that move into the gaps may still be gigabytes, so a real run spills them. */
static bool bound_memory(const struct removal *removal, struct error *error)
{
    return archive_exec(removal->archive, "PRAGMA secure_delete=FAST", error) &&
           (removal->dry_run ||
            archive_exec(removal->archive, "PRAGMA cache_size=-65536; PRAGMA cache_spill=ON",
                         error));
}

bool removal_begin(struct removal *removal, struct error *error)
{
    bool present;
    int64_t others = 0;
    removal->size_before = file_size(removal->path);
    bool ok = archive_open(removal->path, ARCHIVE_WRITE, &removal->archive, error) &&
              archive_expect(removal->archive, &present, error) && bound_memory(removal, error) &&
              archive_begin_write(removal->archive, error) &&
              query_number(removal->archive,
                           "SELECT count(*) FROM sqlite_master WHERE type = 'table'"
                           " AND name NOT GLOB 'symlite_*' AND name NOT GLOB 'sqlite_*'",
                           &others, error);
    removal->has_other_tables = others;
    return ok;
}

bool removal_add(struct removal *removal, const struct build_id *id, struct error *error)
{
    struct build_record record;
    strings paths = {0};
    bool sound = catalog_read(removal->archive, id, &record, error);
    if (sound ? !record.layer_count : error->fault != FAULT_CORRUPT)
        return sound;
    bool ok = catalog_paths(removal->archive, id, &paths, error) &&
              store_remove(removal->archive, id, sound ? &record : NULL, error);
    int64_t bytes = sound ? record_total(&record).bytes : 0;
    report_build(&removal->report, id, removal->dry_run ? "would remove" : "removed",
                 paths.count ? paths.items[0] : NULL, bytes, NULL);
    removal->count++;
    removal->bytes += bytes;
    strings_clear(&paths);
    return ok;
}

bool removal_size(struct removal *removal, int64_t *ret, struct error *error)
{
    struct archive *archive = removal->archive;
    if (removal->has_other_tables)
        return query_number(archive, "SELECT total(bytes) FROM symlite_layers", ret, error);
    int64_t pages, free_pages, page_size;
    if (!query_number(archive, "PRAGMA page_count", &pages, error) ||
        !query_number(archive, "PRAGMA freelist_count", &free_pages, error) ||
        !query_number(archive, "PRAGMA page_size", &page_size, error))
        return false;
    *ret = (pages - free_pages) * page_size;
    return true;
}

/* A file that we made gives its free pages back with the commit. Any other needs rewriting, and a
 * small one is worth it for its half-empty pages. That may renumber the rows of a user's own
 * tables, so there it is left to them. */
static void shrink(struct removal *removal)
{
    int64_t free_pages;
    struct error error;
    if (!query_number(removal->archive, "PRAGMA freelist_count", &free_pages, &error) ||
        (!free_pages && (removal->has_other_tables || file_size(removal->path) > SMALL_FILE_SIZE)))
        return;
    if (removal->has_other_tables)
        say("note: %s has tables of its own, so the space is kept for reuse; VACUUM gives it back",
            removal->path);
    else if (!archive_exec(removal->archive, "VACUUM", &error))
        say("warning: the file did not shrink: %s", error.message);
}

int removal_end(struct removal *removal, bool ok, struct error *error)
{
    bool commits = ok && !removal->dry_run && removal->count;
    if (removal->archive && !archive_end_write(removal->archive, commits, error) && commits)
        ok = false;
    if (ok && commits)
        shrink(removal);
    archive_close(removal->archive);
    report_finish(&removal->report, !ok);
    if (!ok) {
        say("%s; nothing was removed", error->message);
        return EXIT_FAILURE;
    }
    char bytes[SIZE_TEXT_SIZE], before[SIZE_TEXT_SIZE], after[SIZE_TEXT_SIZE];
    if (commits)
        say("%s: %zu build%s removed; the file went from %s to %s", removal->path, removal->count,
            plural(removal->count), format_size((uint64_t)removal->size_before, before),
            format_size((uint64_t)file_size(removal->path), after));
    else if (removal->count)
        say("%s: %zu build%s of %s would be removed", removal->path, removal->count,
            plural(removal->count), format_size((uint64_t)removal->bytes, bytes));
    else
        say("%s: nothing to remove", removal->path);
    return EXIT_SUCCESS;
}
