#include "schema/archive/archive_error.h"

#include <errno.h>

/* SQLite says "attempt to write a readonly database" for all of these, even to a reader. */
static const char *why_read_only(const struct archive *archive)
{
    switch (sqlite3_extended_errcode(archive->db)) {
    case SQLITE_READONLY_ROLLBACK:
        return "a write was interrupted, and undoing it needs write access: run 'symlite check' on "
               "it as a user who has that";
    case SQLITE_READONLY_DIRECTORY:
        return "its directory is read-only, so no journal can be made there";
    case SQLITE_READONLY_DBMOVED:
        return "the file was moved or deleted meanwhile";
    default:
        return "the archive is read-only";
    }
}

/* SQLite keeps no errno from a failed commit. Network file systems report a full disk there. */
static const char *why_refused(const struct archive *archive)
{
    int code = sqlite3_extended_errcode(archive->db), number = sqlite3_system_errno(archive->db);
    if (number)
        return strerror(number);
    return code == SQLITE_IOERR_WRITE || code == SQLITE_IOERR_FSYNC ||
                   code == SQLITE_IOERR_DIR_FSYNC
               ? "the disk is full or failing, or a limit on size was reached"
               : "the system gave no cause";
}

/* The header is read through SQLite's descriptor: closing one of ours would drop its locks. */
static bool is_in_wal_mode(const struct archive *archive)
{
    enum { READ_VERSION_OFFSET = 19, WAL_VERSION = 2 };
    sqlite3_file *file = archive_file(archive);
    uint8_t version;
    return file && file->pMethods->xRead(file, &version, 1, READ_VERSION_OFFSET) == SQLITE_OK &&
           version == WAL_VERSION;
}

/* Whether the failure came from not being allowed to make or write a WAL file's side files. */
static bool lacks_wal_files(const struct archive *archive)
{
    int code = sqlite3_extended_errcode(archive->db), number = sqlite3_system_errno(archive->db);
    bool is_denied = code == SQLITE_READONLY_DIRECTORY || code == SQLITE_READONLY_RECOVERY ||
                     code == SQLITE_READONLY_CANTINIT || code == SQLITE_READONLY_CANTLOCK;
    if ((code & 0xff) == SQLITE_CANTOPEN)
        is_denied =
            !number || number == EROFS || number == EACCES || number == EPERM || number == ENOENT;
    return is_denied && is_in_wal_mode(archive);
}

void archive_error(const struct archive *archive, int code, struct error *error)
{
    const char *name = archive_name(archive), *cause = sqlite3_errmsg(archive->db);
    if ((code & 0xff) == SQLITE_BUSY && archive->lock_wait->was_interrupted)
        code = SQLITE_INTERRUPT;
    if (((code & 0xff) == SQLITE_READONLY || (code & 0xff) == SQLITE_CANTOPEN) &&
        lacks_wal_files(archive)) {
        error_set(error, FAULT_IO,
                  "%s: it is in WAL mode, in which even a reader must write -wal and -shm files "
                  "beside it, and that place is read-only: "
                  "copy it, with any -wal file, to a writable directory; 'PRAGMA "
                  "journal_mode=DELETE' there makes it fit for read-only media",
                  name);
        return;
    }
    switch (code & 0xff) {
    case SQLITE_INTERRUPT:
        error_set(error, FAULT_INTERRUPTED, "%s: interrupted", name);
        break;
    case SQLITE_BUSY:
        error_set(error, FAULT_IO,
                  "%s: database is locked: another connection has held it for too long", name);
        break;
    case SQLITE_NOMEM:
        error_set(error, FAULT_NOMEM, "out of memory");
        break;
    case SQLITE_NOTADB:
        error_set(error, FAULT_FORMAT, "%s: not a symlite archive: not a SQLite database", name);
        break;
    case SQLITE_CORRUPT:
    case SQLITE_ERROR: /* our statements are right, so the tables are not */
    case SQLITE_CONSTRAINT:
        error_set(error, FAULT_CORRUPT, "%s: the archive is damaged: %s", name, cause);
        break;
    case SQLITE_READONLY:
        error_set(error, FAULT_IO, "%s: %s", name, why_read_only(archive));
        break;
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        error_set(error, FAULT_IO, "%s: %s: %s", name, cause, why_refused(archive));
        break;
    default:
        error_set(error, FAULT_IO, "%s: %s", name, cause);
    }
}
