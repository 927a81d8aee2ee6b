#include "tools/user_cache.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "ingest/binary.h"
#include "ingest/ingest.h"
#include "schema/path.h"
#include "schema/store.h"

/* A build's time of arrival stands for its last use. It is renewed only when it is this many
 * seconds old, so that nearly every warm start only reads. */
enum { TOUCH_INTERVAL = 600, DEFAULT_MEGABYTES = 1024 };

void user_cache_clear(struct user_cache *cache)
{
    if (cache->scratch_directory && cache->path)
        unlink(cache->path);
    if (cache->scratch_directory)
        rmdir(cache->scratch_directory);
    free(cache->scratch_directory);
    free(cache->path);
}

/* $XDG_CACHE_HOME/symlite or ~/.cache/symlite, made if need be. NULL if it cannot be written. */
static char *user_cache_directory(void)
{
    const char *base = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    bool has_base = base && base[0] == '/';
    char *path;
    if ((!has_base && (!home || home[0] != '/')) ||
        asprintf(&path, "%s%s/symlite/", has_base ? base : home, has_base ? "" : "/.cache") < 0)
        return NULL;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    path[strlen(path) - 1] = 0;
    if (!access(path, W_OK | X_OK))
        return path;
    free(path);
    return NULL;
}

/* Before every ingest, since users empty their caches while programs run. */
bool user_cache_place(struct user_cache *cache, struct error *error)
{
    char *directory = user_cache_directory();
    if (!directory && !cache->scratch_directory) {
        char *scratch;
        if (asprintf(&scratch, "%s/symlite-XXXXXX", temporary_directory()) < 0)
            return fail_nomem(error);
        if (!mkdtemp(scratch)) {
            error_set(error, FAULT_IO, "no place for a cache archive: %s: %s", scratch,
                      strerror(errno));
            free(scratch);
            return false;
        }
        cache->scratch_directory = scratch;
    }
    free(cache->path);
    bool ok = asprintf(&cache->path, "%s/cache.db", cache->scratch_directory ?: directory) >= 0;
    if (!ok)
        cache->path = NULL;
    free(directory);
    return ok || fail_nomem(error);
}

bool user_cache_discard_damaged(const struct user_cache *cache, enum fault fault,
                                const char *message)
{
    return (fault == FAULT_CORRUPT || fault == FAULT_FORMAT) && cache->path &&
           strstr(message, cache->path) && !unlink(cache->path);
}

static bool read_limit(int64_t *ret, struct error *error)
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

/* Read a build's record, and count that as a use. It has no layers if it cannot be had: ingesting
 * will then say what is wrong. */
static void consult(const struct user_cache *cache, const struct build_id *id,
                    struct build_record *ret)
{
    struct archive *archive = NULL;
    struct error ignored;
    bool present, found = false;
    if (archive_open(cache->path, ARCHIVE_WRITE, &archive, &ignored)) {
        found = archive_begin_read(archive, &present, &ignored) && present &&
                catalog_read(archive, id, ret, &ignored) && ret->layer_count;
        archive_end_read(archive);
    }
    int64_t now = time(NULL);
    if (!found)
        ret->layer_count = 0;
    else if (ret->added < now - TOUCH_INTERVAL && archive_begin_write(archive, &ignored))
        archive_end_write(archive, store_time(archive, id, now, &ignored), &ignored);
    archive_close(archive);
}

void user_cache_touch(const struct user_cache *cache, const struct build_id *id)
{
    struct build_record record;
    consult(cache, id, &record);
}

/* A debug file may have been installed since, or the same build may come unstripped. */
static bool has_more_to_tell(const char *path, const struct elf_file *file,
                             const struct build_record *record)
{
    struct job job = {&(struct ingest_options){0}, path, .threads = 1};
    struct binary binary = {0};
    struct error ignored;
    bool more = true;
    if (binary_open(&job, file, &binary, &ignored)) {
        struct layer_record layer = binary_survey(&job, &binary);
        more = record_wants(record, &layer, false);
    }
    job_finish(&job);
    binary_close(&binary);
    return more;
}

static bool ingest(const struct user_cache *cache, const char *path, struct build_id *ret,
                   struct error *error)
{
    struct ingest_target *target = NULL;
    struct ingest_result result;
    if (!ingest_target_open(cache->path, &target, error)) {
        error_prefix(error, "%s", path);
        return false;
    }
    bool ok = ingest_file(target, path, &(struct ingest_options){0}, &result, error);
    ingest_target_close(target);
    if (!ok)
        return false;
    if (result.outcome == INGEST_COMPANION)
        return fail(error, FAULT_FORMAT, "%s: it holds no code: it is a .dwo, .dwp or dwz file",
                    path);
    *ret = result.record.id;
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

/* True if there is something to commit. */
static bool evict(struct archive *archive, int64_t limit, const struct build_id *in_hand,
                  const build_ids *in_use, struct error *error)
{
    build_ids ids = {0};
    int64_t size;
    bool removed = false, ok = catalog_match(archive, MATCH_ALL_BY_AGE, "", &ids, error);
    for (size_t i = 0; ok && i < ids.count; i++) {
        const struct build_id *id = &ids.items[i];
        if (!(ok = size_in_use(archive, &size, error)) || size <= limit)
            break;
        if (bytes_equal(build_id_bytes(id), build_id_bytes(in_hand)) ||
            build_ids_hold(in_use, in_use->count, id))
            continue;
        struct build_record record;
        bool sound = catalog_read(archive, id, &record, error);
        ok = removed = store_remove(archive, id, sound ? &record : NULL, error);
    }
    free(ids.items);
    return ok && removed;
}

/* A failure here costs no answer, and the next start tries again. */
static void trim(const struct user_cache *cache, int64_t limit, const struct build_id *in_hand,
                 const build_ids *in_use)
{
    struct stat status;
    struct archive *archive = NULL;
    struct error ignored;
    if (!stat(cache->path, &status) && status.st_size > limit &&
        archive_open(cache->path, ARCHIVE_WRITE, &archive, &ignored) &&
        archive_exec(archive, "PRAGMA secure_delete=FAST", &ignored) &&
        archive_begin_write(archive, &ignored))
        archive_end_write(archive, evict(archive, limit, in_hand, in_use, &ignored), &ignored);
    archive_close(archive);
}

bool user_cache_admit(struct user_cache *cache, const char *path, const struct elf_file *file,
                      const build_ids *in_use, struct build_id *id, struct error *error)
{
    int64_t limit;
    struct build_record record;
    if (!read_limit(&limit, error) || !user_cache_place(cache, error)) {
        error_prefix(error, "%s", path);
        return false;
    }
    consult(cache, id, &record);
    if ((!record.layer_count || has_more_to_tell(path, file, &record)) &&
        !ingest(cache, path, id, error))
        return false;
    trim(cache, limit, id, in_use);
    return true;
}
