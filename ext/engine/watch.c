#include "ext/engine/watch.h"

#include <errno.h>
#include <fcntl.h>

#include "schema/base/hash.h"
#include "schema/base/path.h"

/* In microseconds. */
enum {
    PAUSE = 20,        /* no thread can write an archive between two calls that are closer */
    LOOK_PERIOD = 100, /* without pauses */
    BLIND_PERIOD = 100 * 1000,
    LAZY_BLIND_PERIOD = 1000 * 1000,
};

struct stamp {
    uint64_t hash;
    bool is_recent;
    bool is_blind; /* some write might not show in it */
};

/* What the connection itself has attached and written. It takes no system call. */
static uint64_t host_stamp(sqlite3 *host)
{
    uint64_t hash =
        hash_mix((uint64_t)sqlite3_total_changes64(host), (uint64_t)sqlite3_get_autocommit(host));
    const char *schema;
    for (int i = 0; (schema = sqlite3_db_name(host, i)); i++)
        hash = hash64(schema, strlen(schema), hash);
    return hash;
}

/* Gives the file's type, or 0 if it is not there. A network file system is made to ask its server.
 */
static mode_t add_file(struct stamp *stamp, const char *path)
{
    struct statx status;
    if (statx(AT_FDCWD, path, AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &status)) {
        stamp->is_blind |= errno != ENOENT;
        return 0;
    }
    struct timespec changed = {status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec};
    const uint64_t words[] = {status.stx_dev_major,     status.stx_dev_minor,
                              status.stx_ino,           status.stx_size,
                              (uint64_t)changed.tv_sec, (uint64_t)changed.tv_nsec};
    stamp->hash = hash64(words, sizeof(words), stamp->hash);
    stamp->is_recent |= !stamp_is_reliable(changed);
    return status.stx_mode & S_IFMT;
}

/* In WAL mode a commit changes only the log, and takes effect some time after that was written. */
static void add_log(struct stamp *stamp, const char *database)
{
    if (add_file(stamp, sqlite3_filename_wal(database)))
        stamp->is_blind = true;
}

static void add_host(struct stamp *stamp, sqlite3 *host)
{
    const char *schema;
    for (int i = 0; (schema = sqlite3_db_name(host, i)); i++) {
        const char *path = sqlite3_db_filename(host, schema);
        if (i == TEMP_SCHEMA)
            continue;
        /* A database in memory or in a transaction changes without a trace in any file. */
        if (!path || sqlite3_txn_state(host, schema) == SQLITE_TXN_WRITE || !add_file(stamp, path))
            stamp->is_blind = true;
        else
            add_log(stamp, path);
    }
}

static void add_search_path(struct stamp *stamp, const struct archive_set *archives,
                            const char *path)
{
    if (!add_file(stamp, path))
        return;
    /* A directory does not show what is written over its files. */
    const struct archive *archive = archive_set_find_open(archives, path);
    if (archive)
        add_log(stamp, sqlite3_db_filename(archive->db, "main"));
    else
        stamp->is_blind = true;
}

static struct stamp stamp_of(const struct archive_set *archives)
{
    struct stamp stamp = {.hash = 1, .is_blind = archives->lent};
    if (!archives->host_is_private)
        add_host(&stamp, archives->host);
    for (size_t i = 0; i < archives->paths.count; i++)
        add_search_path(&stamp, archives, archives->paths.items[i].path);
    return stamp;
}

static bool look(struct watch *watch, const struct archive_set *archives, bool after_pause,
                 int64_t now)
{
    struct stamp stamp = stamp_of(archives);
    bool has_changed = stamp.hash != watch->file_stamp || (watch->is_recent && !stamp.is_recent) ||
                       (stamp.is_recent && after_pause);
    watch->file_stamp = stamp.hash;
    watch->is_recent = stamp.is_recent;
    watch->looked_at = now;
    if (has_changed || !stamp.is_blind)
        return has_changed;
    if (watch->is_lazy)
        return now - watch->changed_at >= LAZY_BLIND_PERIOD;
    return after_pause || now - watch->changed_at >= BLIND_PERIOD;
}

bool watch_sees_change(struct watch *watch, const struct archive_set *archives)
{
    int64_t now = monotonic_microseconds();
    bool after_pause = now - watch->busy_at >= PAUSE;
    uint64_t host = host_stamp(archives->host);
    bool has_changed = host != watch->host_stamp;
    watch->host_stamp = host;
    watch->busy_at = now;
    if (has_changed || after_pause || now - watch->looked_at >= LOOK_PERIOD) {
        has_changed |= look(watch, archives, after_pause, now);
        watch_note_work(watch);
    }
    if (has_changed)
        watch->changed_at = now;
    return has_changed;
}
