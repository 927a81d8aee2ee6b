#include "tools/cli/removal.h"

#include <sys/stat.h>

#include "schema/archive/release.h"
#include "schema/archive/size.h"
#include "schema/archive/store.h"
#include "schema/archive/tables.h"
#include "tools/output/text.h"

enum { SMALL_FILE_SIZE = 16 << 20 };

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
    struct stat status;
    if (!stat(removal->path, &status) && S_ISDIR(status.st_mode))
        return fail(error, FAULT_INVALID,
                    "%s: it is a directory: name one of its archives, or delete the build's file",
                    removal->path);
    if (!archive_open(removal->path, ARCHIVE_WRITE, &removal->archive, error))
        return false;
    struct archive *archive = removal->archive;
    if (!archive_expect(archive, &present, error) || !bound_memory(removal, error) ||
        !archive_take_write_lock(archive, error))
        return false;
    /* Not the file's size: in WAL mode, pages may still be in the log. */
    int64_t pages, page_size;
    if (!archive_number(archive, "PRAGMA page_count", &pages, error) ||
        !archive_number(archive, "PRAGMA page_size", &page_size, error))
        return false;
    removal->size_before = pages * page_size;
    return archive_upgrade(archive, error) &&
           tables_find_others(archive, &removal->has_other_tables, error);
}

bool removal_describe(struct removal *removal, const struct build_id *id, struct removed_build *ret,
                      struct error *error)
{
    struct build_record record;
    *ret = (struct removed_build){.id = *id};
    bool sound = catalog_read(removal->archive, id, &record, error);
    if (!sound && error->fault != FAULT_CORRUPT)
        return false;
    ret->is_there = !sound || record.layer_count;
    ret->bytes_alone = sound ? record_total(&record).bytes : 0;
    if (sound && !release_measure(removal->archive, &record, &ret->bytes, error))
        return false;

    strings paths = {0};
    bool ok = catalog_paths(removal->archive, id, &paths, error);
    if (paths.count) {
        ret->path = strdup(paths.items[0]);
        need_memory(ret->path);
    }
    strings_clear(&paths);
    return ok;
}

bool removal_delete(struct removal *removal, const struct build_id *id, struct error *error)
{
    struct build_record record;
    bool sound = catalog_read(removal->archive, id, &record, error);
    if (!sound && error->fault != FAULT_CORRUPT)
        return false;
    return store_remove(removal->archive, id, sound ? &record : NULL, error);
}

void removal_report(struct removal *removal, const struct removed_build *build)
{
    report_build(&removal->report, &build->id, removal->dry_run ? "would remove" : "removed",
                 build->path, build->bytes, NULL);
    removal->count++;
    removal->bytes += build->bytes;
}

bool removal_add(struct removal *removal, const struct build_id *id, struct error *error)
{
    struct removed_build build;
    bool ok = removal_describe(removal, id, &build, error);
    if (ok && build.is_there) {
        ok = removal_delete(removal, id, error);
        removal_report(removal, &build);
    }
    free(build.path);
    return ok;
}

bool removal_rough_size(struct removal *removal, int64_t *ret, struct error *error)
{
    if (removal->has_other_tables)
        return release_measure_all(removal->archive, ret, error);
    return archive_size_after_commit(removal->archive, ret, error);
}

bool removal_size(struct removal *removal, int64_t *ret, struct error *error)
{
    if (!removal_rough_size(removal, ret, error))
        return false;
    /* A file that cannot be copied cannot be rewritten either, and keeps its rough size. */
    struct error ignored;
    if (!removal->has_other_tables && *ret <= SMALL_FILE_SIZE)
        archive_size_after_vacuum(removal->archive, ret, &ignored);
    return true;
}

/* A file that we made gives its free pages back with the commit. Any other needs rewriting, and a
 * small one is worth it for its half-empty pages. That may renumber the rows of a user's own
 * tables, so there it is left to them. Such a table may have come since the commit. */
static bool shrink(struct removal *removal, struct error *error)
{
    struct archive *archive = removal->archive;
    int64_t free_pages, size;
    if (!archive_number(archive, "PRAGMA freelist_count", &free_pages, error) ||
        !archive_size_after_commit(archive, &size, error) ||
        !tables_find_others(archive, &removal->has_other_tables, error))
        return false;
    if (removal->has_other_tables) {
        if (free_pages)
            say("note: %s has tables of its own, so the space is kept for reuse; VACUUM gives it "
                "back",
                removal->path);
        return true;
    }
    if (!free_pages && size > SMALL_FILE_SIZE)
        return true;
    return archive_exec(archive, "VACUUM", error);
}

int removal_end(struct removal *removal, bool ok, struct error *error)
{
    bool commits = ok && !removal->dry_run && (removal->count || removal->must_shrink);
    if (removal->archive && !archive_end_write(removal->archive, commits, error) && commits)
        ok = false;
    if (ok && commits && !shrink(removal, error))
        say("warning: the file did not shrink: %s", error->message);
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
