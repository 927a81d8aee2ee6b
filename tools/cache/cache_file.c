#include "tools/cache/cache_file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "ingest/scratch.h"
#include "schema/archive/size.h"
#include "schema/archive/store.h"
#include "schema/archive/tables.h"
#include "schema/base/path.h"

/* Reading a binary again is better than a long wait for another process. */
enum { DEFAULT_MEGABYTES = 1024, PATIENCE_MS = 5000 };

static bool refused(const char *path, struct error *error)
{
    return fail(error, FAULT_IO, "%s: %s", path, strerror(errno));
}

static bool choose_path(const char *name, char **ret, struct error *error)
{
    const char *base = secure_getenv("XDG_CACHE_HOME"), *below = "";
    if (!base || base[0] != '/') {
        base = secure_getenv("HOME");
        below = "/.cache";
    }
    if (!base || base[0] != '/')
        return fail(error, FAULT_IO, "neither XDG_CACHE_HOME nor HOME is an absolute path");
    return asprintf(ret, "%s%s/symlite/%s", base, below, name) >= 0 || fail_nomem(error);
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
static bool make_private(const char *path, struct stat *ret, struct error *error)
{
    if (stat(path, ret))
        return refused(path, error);
    if (!S_ISREG(ret->st_mode) || ret->st_uid != geteuid())
        return fail(error, FAULT_IO, "%s: not a regular file of this user", path);
    if (ret->st_mode & (S_IRWXG | S_IRWXO) && chmod(path, ret->st_mode & S_IRWXU))
        return refused(path, error);
    return true;
}

bool cache_path(const char *name, bool create, char **ret, struct stat *ret_status,
                struct error *error)
{
    char *path;
    if (!choose_path(name, &path, error))
        return false;
    if (create)
        make_file(path);
    if (!make_private(path, ret_status, error)) {
        free(path);
        return false;
    }
    *ret = path;
    return true;
}

static int wait_for_lock(void *context, int tries)
{
    struct cache_file *file = context;
    return lock_wait_sleep(&file->lock_wait, tries, PATIENCE_MS);
}

/* Not archive_open(), which may wait for minutes. */
static bool connect_file(struct cache_file *file, struct error *error)
{
    struct archive *archive = archive_borrow(NULL, "main");
    if (!archive)
        return fail_nomem(error);
    archive->path = strdup(file->path);
    int code = archive->path ? connection_open(file->path, false, &archive->db) : SQLITE_NOMEM;
    if (code != SQLITE_OK) {
        archive_close(archive);
        if ((code & 0xff) == SQLITE_NOMEM)
            return fail_nomem(error);
        return fail(error, FAULT_IO, "%s: %s", file->path, sqlite3_errstr(code));
    }
    sqlite3_busy_handler(archive->db, wait_for_lock, file);
    file->archive = archive;
    return true;
}

bool cache_file_open(struct cache_file *file, bool create, struct error *error)
{
    if (!file->archive) {
        cache_file_close(file);
        if (!cache_path("cache.db", create, &file->path, &file->status, error))
            return false;
        if (!connect_file(file, error))
            return false;
    }
    if (!create || !cache_file_may_write(file, 0))
        return true;
    /* A transaction that spills locks readers out until it ends. */
    if (!archive_exec(file->archive, "PRAGMA cache_spill=OFF", error))
        return false;
    bool is_empty;
    return tables_prepare_file(file->archive, &is_empty, error);
}

void cache_file_close(struct cache_file *file)
{
    archive_close(file->archive);
    free(file->path);
    file->archive = NULL;
    file->path = NULL;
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
    struct stat status;
    if (stat(file->path, &status))
        return false;
    return may_write_file_of((uint64_t)(2 * (status.st_size + bytes) + TABLES_SIZE));
}

bool cache_file_limit(int64_t *ret, struct error *error)
{
    const char *text = secure_getenv("SYMLITE_DISK_CACHE_MB");
    char *end = NULL;
    double megabytes = text && *text ? strtod(text, &end) : (double)DEFAULT_MEGABYTES;
    if ((end && *end) || !(megabytes >= 0 && megabytes < 1e12))
        return fail(error, FAULT_INVALID,
                    "SYMLITE_DISK_CACHE_MB is '%s', not a number of megabytes", text);
    *ret = (int64_t)(megabytes * (1 << 20));
    return true;
}

struct victim {
    const struct build_id *id;
    int64_t gain; /* the bytes that its removal has freed */
    bool is_spared;
};

struct eviction {
    struct archive *archive;
    int64_t limit, size;
    VEC(struct victim) victims; /* the least recently used first */
};

/* In order, until the rest fits. `count` then says how many were needed. */
static bool remove_victims(struct eviction *work, bool is_spared, size_t *count,
                           struct error *error)
{
    if (!archive_size_after_commit(work->archive, &work->size, error))
        return false;
    for (*count = 0; *count < work->victims.count && work->size > work->limit; ++*count) {
        struct victim *victim = &work->victims.items[*count];
        if (victim->is_spared != is_spared)
            continue;
        struct build_record record;
        bool sound = catalog_read(work->archive, victim->id, &record, error);
        if (!store_remove(work->archive, victim->id, sound ? &record : NULL, error))
            return false;
        victim->gain = work->size;
        if (!archive_size_after_commit(work->archive, &work->size, error))
            return false;
        victim->gain -= work->size;
    }
    return true;
}

/* A large build that had to go may leave room for smaller, older ones. */
static bool spare_what_fits(struct eviction *work, size_t count)
{
    bool any = false;
    for (int64_t room = work->limit - work->size; count--;) {
        struct victim *victim = &work->victims.items[count];
        victim->is_spared = victim->gain <= room;
        room -= victim->is_spared ? victim->gain : 0;
        any |= victim->is_spared;
    }
    return any;
}

static bool evict(struct eviction *work, struct error *error)
{
    size_t count;
    archive_end_read(work->archive);
    if (!archive_exec(work->archive, "SAVEPOINT trial", error))
        return false;
    if (!remove_victims(work, false, &count, error))
        return false;
    if (!spare_what_fits(work, count))
        return true;
    archive_end_read(work->archive);
    if (!archive_exec(work->archive, "ROLLBACK TO trial", error))
        return false;
    /* Rows may fall into pages otherwise this time, and then the spared go after all. */
    work->victims.count = count;
    return remove_victims(work, false, &count, error) && remove_victims(work, true, &count, error);
}

static bool list_victims(struct eviction *work, const build_ids *in_use, build_ids *by_age,
                         struct error *error)
{
    if (!catalog_match(work->archive, MATCH_ALL_BY_AGE, "", by_age, error))
        return false;
    for (size_t i = 0; i < by_age->count; i++)
        if (!build_ids_hold(in_use, in_use->count, &by_age->items[i]) &&
            !vec_push(&work->victims, (struct victim){.id = &by_age->items[i]}))
            return fail_nomem(error);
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
    struct eviction work = {archive, .limit = limit};
    bool ok = list_victims(&work, in_use, &by_age, error) && evict(&work, error);
    free(work.victims.items);
    free(by_age.items);
    return archive_end_write(archive, ok, error);
}
