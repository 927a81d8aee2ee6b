#include "tools/cache_file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "schema/path.h"
#include "schema/store.h"
#include "schema/tables.h"

/* Reading a binary again is better than a long wait for another process. */
enum { DEFAULT_MEGABYTES = 1024, PATIENCE_MS = 5000 };

static bool refused(const char *path, struct error *error)
{
    return fail(error, FAULT_IO, "%s: %s", path, strerror(errno));
}

static bool choose_path(struct cache_file *file, struct error *error)
{
    const char *base = secure_getenv("XDG_CACHE_HOME"), *below = "";
    if (!base || base[0] != '/') {
        base = secure_getenv("HOME");
        below = "/.cache";
    }
    if (!base || base[0] != '/')
        return fail(error, FAULT_IO, "neither XDG_CACHE_HOME nor HOME is an absolute path");
    if (asprintf(&file->path, "%s%s/symlite/cache.db", base, below) >= 0)
        return true;
    file->path = NULL;
    return fail_nomem(error);
}

/* What fails here shows when the file is opened. */
static void make_file(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, S_IRWXU);
    }
    /* SQLite would let everyone read it. Its journals get the mode of the file. */
    mknod(path, S_IFREG | S_IRUSR | S_IWUSR, 0);
}

/* Another user's file could give us false names, and would give that user ours. */
static bool make_private(struct cache_file *file, struct error *error)
{
    if (stat(file->path, &file->status))
        return refused(file->path, error);
    if (!S_ISREG(file->status.st_mode) || file->status.st_uid != geteuid())
        return fail(error, FAULT_IO, "%s: not a regular file of this user", file->path);
    if (file->status.st_mode & (S_IRWXG | S_IRWXO) &&
        chmod(file->path, file->status.st_mode & S_IRWXU))
        return refused(file->path, error);
    return true;
}

bool cache_file_open(struct cache_file *file, bool create, struct error *error)
{
    if (!file->archive) {
        if (!file->path && !choose_path(file, error))
            return false;
        if (create)
            make_file(file->path);
        if (!make_private(file, error))
            return false;
        if (!archive_open(file->path, ARCHIVE_WRITE, &file->archive, error))
            return false;
        file->archive->patience_ms = PATIENCE_MS;
    }
    if (!create || !cache_file_may_write(file, 0))
        return true;
    return tables_prepare_file(file->archive, error);
}

void cache_file_close(struct cache_file *file)
{
    archive_close(file->archive);
    free(file->path);
    *file = (struct cache_file){0};
}

static bool is_at_its_path(const struct cache_file *file)
{
    struct stat now;
    return file->path && !stat(file->path, &now) && same_file(&now, &file->status);
}

bool cache_file_has_moved(const struct cache_file *file)
{
    return file->archive && !is_at_its_path(file);
}

void cache_file_abandon(struct cache_file *file, const struct error *error)
{
    bool is_damaged = error->fault == FAULT_CORRUPT || error->fault == FAULT_FORMAT;
    if (is_damaged && is_at_its_path(file))
        unlink(file->path);
    cache_file_close(file);
}

bool cache_file_may_write(const struct cache_file *file, int64_t bytes)
{
    /* Generous: a journal may hold every page, and rows waste parts of theirs. */
    enum { TABLES_SIZE = 64 << 10 };
    struct rlimit limit;
    struct stat status;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur == RLIM_INFINITY)
        return true;
    return !stat(file->path, &status) &&
           (rlim_t)(2 * (status.st_size + bytes) + TABLES_SIZE) < limit.rlim_cur;
}

bool cache_file_limit(int64_t *ret, struct error *error)
{
    const char *text = secure_getenv("SYMLITE_DISK_CACHE_MB");
    char *end = NULL;
    double megabytes = text && *text ? strtod(text, &end) : DEFAULT_MEGABYTES;
    if ((end && *end) || !(megabytes >= 0 && megabytes < 1e12))
        return fail(error, FAULT_INVALID,
                    "SYMLITE_DISK_CACHE_MB is '%s', not a number of megabytes", text);
    *ret = (int64_t)(megabytes * (1 << 20));
    return true;
}

/* What the file will take once the transaction has given back its free pages. */
static bool size_in_use(struct archive *archive, int64_t *ret, struct error *error)
{
    static const char *const pragmas[] = {"PRAGMA page_count", "PRAGMA freelist_count",
                                          "PRAGMA page_size"};
    int64_t values[COUNT_OF(pragmas)];
    for (size_t i = 0; i < COUNT_OF(pragmas); i++) {
        sqlite3_stmt *query = archive_prepare(archive, pragmas[i], error);
        if (!query || archive_step(archive, query, error) != STEP_ROW)
            return false;
        values[i] = sqlite3_column_int64(query, 0);
        sqlite3_reset(query);
    }
    *ret = (values[0] - values[1]) * values[2];
    return true;
}

static bool evict(struct archive *archive, const build_ids *by_age, int64_t limit,
                  const build_ids *in_use, struct error *error)
{
    for (size_t i = 0; i < by_age->count; i++) {
        const struct build_id *id = &by_age->items[i];
        if (build_ids_hold(in_use, in_use->count, id))
            continue;
        int64_t size;
        if (!size_in_use(archive, &size, error))
            return false;
        if (size <= limit)
            break;
        struct build_record record;
        bool sound = catalog_read(archive, id, &record, error);
        if (!store_remove(archive, id, sound ? &record : NULL, error))
            return false;
    }
    return true;
}

bool cache_file_trim(struct cache_file *file, int64_t limit, const build_ids *in_use,
                     struct error *error)
{
    struct archive *archive = file->archive;
    struct stat status;
    if (stat(file->path, &status) || status.st_size <= limit)
        return true;
    if (!archive_exec(archive, "PRAGMA secure_delete=FAST", error))
        return false;
    if (!archive_begin_write(archive, error))
        return false;
    build_ids by_age = {0};
    bool ok = catalog_match(archive, MATCH_ALL_BY_AGE, "", &by_age, error) &&
              evict(archive, &by_age, limit, in_use, error);
    free(by_age.items);
    return archive_end_write(archive, ok, error);
}
