#include "ext/engine/watch.h"

#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "schema/base/hash.h"

enum {
    /* No write is both made and reported within this, so calls in a tight loop share one look. */
    SAME_MOMENT_MICROSECONDS = 20,
    BLIND_PERIOD_MICROSECONDS = 1000 * 1000,
};

struct stamp {
    uint64_t hash;
    bool is_reliable;
    bool is_partial; /* some write might not show in it */
};

bool stamp_is_reliable(const struct stat *status)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double age = (double)(now.tv_sec - status->st_ctim.tv_sec) +
                 (double)(now.tv_nsec - status->st_ctim.tv_nsec) / 1e9;
    return age > (status->st_ctim.tv_nsec ? 0.05 : 2) || age < -2;
}

/* Gives the file's type, or 0 if it is not there. */
static mode_t add_file(struct stamp *stamp, const char *path)
{
    struct stat status;
    if (stat(path, &status))
        return 0;
    const uint64_t words[] = {status.st_dev, status.st_ino, (uint64_t)status.st_size,
                              (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec};
    stamp->hash = hash64(words, sizeof(words), stamp->hash);
    stamp->is_reliable &= stamp_is_reliable(&status);
    return status.st_mode & S_IFMT;
}

/* In WAL mode a commit changes only the log, which lies beside the file that a link leads to.
 * Gives whether there is one. */
static bool add_log(struct stamp *stamp, const struct archive_set *archives, const char *path)
{
    for (size_t i = 0; i < ARCHIVES_MAX_OPEN; i++) {
        const struct archive *archive = archives->open[i].archive;
        if (archive && archive->path && !strcmp(archive->path, path)) {
            return add_file(stamp, sqlite3_filename_wal(sqlite3_db_filename(archive->db, "main")));
        }
    }
    char log[PATH_MAX];
    snprintf(log, sizeof(log), "%s-wal", path);
    return add_file(stamp, log);
}

bool watch_sees_change(struct watch *watch, const struct archive_set *archives)
{
    if (!archives->paths.count)
        return false;
    int64_t now = monotonic_microseconds();
    if (now - watch->looked_at < SAME_MOMENT_MICROSECONDS)
        return false;
    watch->looked_at = now;

    struct stamp stamp = {1, true, false};
    for (size_t i = 0; i < archives->paths.count; i++) {
        const char *path = archives->paths.items[i].path;
        mode_t type = add_file(&stamp, path);
        if (type == S_IFDIR || (type && add_log(&stamp, archives, path)))
            stamp.is_partial = true;
    }
    /* A commit changes its directory, by deleting a journal. But one in WAL mode does not, and it
     * takes effect some time after the log was written. */
    if (stamp.is_partial)
        stamp.hash = hash_mix(stamp.hash, (uint64_t)(now / BLIND_PERIOD_MICROSECONDS));
    bool is_same = watch->stamp && watch->stamp == stamp.hash;
    watch->stamp = stamp.is_reliable ? stamp.hash : 0;
    return !is_same;
}
