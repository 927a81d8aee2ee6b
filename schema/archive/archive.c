#include "schema/archive/archive.h"

#include <errno.h>
#include <sys/stat.h>

#include "schema/archive/new_archive.h"

static bool connect_file(struct archive *archive, enum archive_mode mode, struct error *error)
{
    int code = connection_open(archive->path, mode == ARCHIVE_CREATE, &archive->db);
    if (!archive->db || (code & 0xff) == SQLITE_NOMEM)
        return fail_nomem(error);
    if (code != SQLITE_OK) {
        int cause = sqlite3_system_errno(archive->db);
        return fail(error, FAULT_IO, "%s: cannot open the archive: %s", archive->path,
                    cause ? strerror(cause) : sqlite3_errmsg(archive->db));
    }

    archive->lock_wait_ms = mode == ARCHIVE_READ ? READ_LOCK_WAIT_MS : WRITE_LOCK_WAIT_MS;
    sqlite3_busy_handler(archive->db, archive_wait, archive);
    if (mode == ARCHIVE_READ) {
        /* Blocks are cached decoded, so pages need not be. */
        return archive_exec(archive, "PRAGMA query_only=1; PRAGMA cache_size=-128", error);
    }

    /* A transaction that spills locks readers out until it ends. Without EXTRA, a power cut could
     * bring the journal back, and undo a commit that was reported. */
    if (!archive_exec(archive, "PRAGMA cache_spill=OFF; PRAGMA synchronous=EXTRA", error))
        return false;
    return mode != ARCHIVE_CREATE || archive_start_file(archive, error);
}

static bool open_file(const char *path, enum archive_mode mode, struct lock_wait *shared,
                      struct archive **ret, struct error *error)
{
    struct stat status;
    if (stat(path, &status)) {
        if (errno != ENOENT || mode != ARCHIVE_CREATE || !*path)
            return fail(error, FAULT_IO, "%s: cannot open the archive: %s", path, strerror(errno));
        new_archive_create(path, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
    } else if (!S_ISREG(status.st_mode)) {
        return fail(error, FAULT_FORMAT, "%s: not a symlite archive: %s", path,
                    S_ISDIR(status.st_mode) ? "it is a directory" : "not a regular file");
    } else if (status.st_size == 1) {
        /* SQLite would take it for an empty database, and overwrite it. */
        return fail(error, FAULT_FORMAT, "%s: not a symlite archive: not a SQLite database", path);
    }

    struct archive *archive = archive_borrow(NULL, "main");
    if (!archive || !(archive->path = strdup(path))) {
        archive_close(archive);
        return fail_nomem(error);
    }
    if (shared)
        archive->lock_wait = shared;
    if (!connect_file(archive, mode, error)) {
        archive_close(archive);
        return false;
    }
    *ret = archive;
    return true;
}

bool archive_open(const char *path, enum archive_mode mode, struct archive **ret,
                  struct error *error)
{
    return open_file(path, mode, NULL, ret, error);
}

bool archive_open_sharing(const char *path, struct lock_wait *lock_wait, struct archive **ret,
                          struct error *error)
{
    return open_file(path, ARCHIVE_READ, lock_wait, ret, error);
}

bool archive_open_bytes(const char *name, struct bytes image, struct archive **ret,
                        struct error *error)
{
    struct archive *archive = archive_borrow(NULL, "main");
    if (archive && (archive->path = strdup(name)) && !connection_open(NULL, false, &archive->db) &&
        connection_take_image(archive->db, image)) {
        *ret = archive;
        return true;
    }
    archive_close(archive);
    return fail_nomem(error);
}

static bool has_writer(const struct archive *archive)
{
    sqlite3_file *file = archive_file(archive);
    int is_reserved = 0;
    /* A file in memory has no such method. */
    return file && file->pMethods->xCheckReservedLock &&
           file->pMethods->xCheckReservedLock(file, &is_reserved) == SQLITE_OK && is_reserved;
}

bool archive_refuse_empty(struct archive *archive, struct error *error)
{
    int64_t pages;
    if (!archive_number(archive, "PRAGMA @page_count", &pages, error))
        return false;
    if (pages || has_writer(archive))
        return true;
    return fail(error, FAULT_FORMAT,
                "%s: not a symlite archive: the file is empty, as after a failed copy",
                archive_name(archive));
}

static bool refuse_tableless(struct archive *archive, struct error *error)
{
    if (!archive_refuse_empty(archive, error))
        return false;
    int64_t pages;
    if (!archive_number(archive, "PRAGMA @page_count", &pages, error))
        return false;
    if (!pages)
        return true;
    return fail(error, FAULT_FORMAT, "%s: not a symlite archive: it has no symlite_* tables",
                archive_name(archive));
}

bool archive_expect(struct archive *archive, bool *ret_present, struct error *error)
{
    bool ok = archive_begin_read(archive, ret_present, error);
    if (ok && !*ret_present)
        ok = refuse_tableless(archive, error);
    archive_end_read(archive);
    return ok;
}
