#include "schema/archive/archive.h"

#include <errno.h>
#include <sys/stat.h>

#include "schema/archive/archive_error.h"
#include "schema/archive/new_archive.h"
#include "schema/archive/tables.h"

enum {
    /* A writer excludes readers only while it commits, but may itself queue behind many. */
    READ_LOCK_WAIT_MS = 30 * 1000,
    WRITE_LOCK_WAIT_MS = 10 * 60 * 1000,
};

const char *archive_name(const struct archive *archive)
{
    const char *path = archive->path;
    if (!path)
        path = sqlite3_db_filename(archive->db, archive->schema);
    return path && *path ? path : archive->schema;
}

sqlite3_file *archive_file(const struct archive *archive)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(archive->db, archive->schema, SQLITE_FCNTL_FILE_POINTER, &file);
    return file && file->pMethods ? file : NULL;
}

bool archive_exec(struct archive *archive, const char *sql, struct error *error)
{
    int code = sqlite3_exec(archive->db, sql, NULL, NULL, NULL);
    if (code != SQLITE_OK)
        archive_error(archive, code, error);
    return code == SQLITE_OK;
}

struct archive *archive_borrow(sqlite3 *db, const char *schema)
{
    struct archive *archive = calloc(1, sizeof(*archive));
    if (!archive || !(archive->schema = strdup(schema))) {
        free(archive);
        return NULL;
    }
    archive->db = db;
    archive->lock_wait_ms = READ_LOCK_WAIT_MS;
    archive->lock_wait = &archive->own_lock_wait;
    return archive;
}

void archive_close(struct archive *archive)
{
    if (!archive)
        return;
    for (size_t i = 0; i < archive->prepared.count; i++)
        sqlite3_finalize(archive->prepared.items[i].statement);
    if (archive->path)
        sqlite3_close(archive->db);
    free(archive->prepared.items);
    free(archive->schema);
    free(archive->path);
    free(archive);
}

void connection_distrust(sqlite3 *db)
{
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
}

int connection_open(const char *path, bool create, sqlite3 **ret)
{
    /* Readers too ask for write access, and get it if they may: only then can they roll back
     * what a killed writer left. The prefix keeps "file:x" and ":memory:" ordinary names. */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (create ? SQLITE_OPEN_CREATE : 0);
    char *name = sqlite3_mprintf("%s%s", !path || path[0] == '/' ? "" : "./", path ?: ":memory:");
    *ret = NULL;
    int code = name ? sqlite3_open_v2(name, ret, flags, NULL) : SQLITE_NOMEM;
    sqlite3_free(name);
    if (code == SQLITE_OK)
        connection_distrust(*ret);
    return code;
}

static int wait_briefly(void *context, int tries)
{
    struct archive *archive = context;
    return lock_wait_sleep(archive->lock_wait, tries, archive->lock_wait_ms);
}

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
    sqlite3_busy_handler(archive->db, wait_briefly, archive);
    if (mode == ARCHIVE_READ) {
        /* Blocks are cached decoded, so pages need not be. */
        return archive_exec(archive, "PRAGMA query_only=1; PRAGMA cache_size=-128", error);
    }

    /* A transaction that spills locks readers out until it ends. Without EXTRA, a power cut could
     * bring the journal back, and undo a commit that was reported. */
    return archive_exec(archive, "PRAGMA cache_spill=OFF; PRAGMA synchronous=EXTRA", error) &&
           (mode != ARCHIVE_CREATE || tables_start_file(archive, error));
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

/* A borrowed connection may have no busy handler, and it is not ours to set one. */
static bool should_retry(struct archive *archive, int code, int tries)
{
    return !archive->path && (code & 0xff) == SQLITE_BUSY && wait_briefly(archive, tries);
}

static char *qualify(const char *sql, const char *schema)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (const char *mark; (mark = strchr(sql, '@')); sql = mark + 1)
        sqlite3_str_appendf(text, "%.*s\"%w\".", (int)(mark - sql), sql, schema);
    sqlite3_str_appendall(text, sql);
    return sqlite3_str_finish(text);
}

sqlite3_stmt *archive_prepare(struct archive *archive, const char *sql, struct error *error)
{
    for (size_t i = 0; i < archive->prepared.count; i++) {
        if (archive->prepared.items[i].sql == sql) {
            sqlite3_reset(archive->prepared.items[i].statement);
            return archive->prepared.items[i].statement;
        }
    }
    char *text = qualify(sql, archive->schema);
    if (!text || !vec_reserve(&archive->prepared, archive->prepared.count + 1)) {
        sqlite3_free(text);
        error_set(error, FAULT_NOMEM, "out of memory");
        return NULL;
    }
    sqlite3_stmt *statement = NULL;
    int code, tries = 0;
    do
        code = sqlite3_prepare_v3(archive->db, text, -1, SQLITE_PREPARE_NO_VTAB, &statement, NULL);
    while (should_retry(archive, code, tries++));
    sqlite3_free(text);
    if (code != SQLITE_OK) {
        archive_error(archive, code, error);
        return NULL;
    }
    archive->prepared.items[archive->prepared.count++] = (struct prepared){sql, statement};
    return statement;
}

enum step archive_step(struct archive *archive, sqlite3_stmt *statement, struct error *error)
{
    int code, tries = 0;
    do
        code = sqlite3_step(statement);
    while (should_retry(archive, code, tries++));
    if (code == SQLITE_ROW)
        return STEP_ROW;
    if (code == SQLITE_DONE)
        return STEP_DONE;
    archive_error(archive, code, error);
    return STEP_FAILED;
}

bool archive_number(struct archive *archive, const char *sql, int64_t *ret, struct error *error)
{
    sqlite3_stmt *query = archive_prepare(archive, sql, error);
    if (!query || archive_step(archive, query, error) == STEP_FAILED)
        return false;
    *ret = sqlite3_column_int64(query, 0);
    sqlite3_reset(query);
    return true;
}

bool archive_begin_read(struct archive *archive, bool *ret_present, struct error *error)
{
    int version;
    *ret_present = false;
    if (!tables_check(archive, &version, error))
        return false;
    *ret_present = version > 0;
    return true;
}

void archive_end_read(struct archive *archive)
{
    for (size_t i = 0; i < archive->prepared.count; i++)
        sqlite3_reset(archive->prepared.items[i].statement);
}

static bool has_writer(const struct archive *archive)
{
    sqlite3_file *file = archive_file(archive);
    int is_reserved = 0;
    return file && file->pMethods->xCheckReservedLock(file, &is_reserved) == SQLITE_OK &&
           is_reserved;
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

bool archive_begin_write(struct archive *archive, struct error *error)
{
    if (!archive_exec(archive, "BEGIN IMMEDIATE", error))
        return false;
    int version;
    bool ok = tables_check(archive, &version, error);
    archive_end_read(archive);
    return (ok && tables_migrate(archive, version, error)) ||
           archive_end_write(archive, false, error);
}

bool archive_end_write(struct archive *archive, bool ok, struct error *error)
{
    archive_end_read(archive);
    ok = ok && archive_exec(archive, "COMMIT", error);
    if (!sqlite3_get_autocommit(archive->db))
        sqlite3_exec(archive->db, "ROLLBACK", NULL, NULL, NULL);
    return ok;
}

void bind_bytes(sqlite3_stmt *statement, int parameter, struct bytes bytes)
{
    sqlite3_bind_blob64(statement, parameter, bytes.size ? (const void *)bytes.data : "",
                        bytes.size, SQLITE_STATIC);
}

bool column_bytes(sqlite3_stmt *statement, int column, struct bytes *ret)
{
    const void *data = sqlite3_column_blob(statement, column);
    *ret = (struct bytes){data ? data : "",
                          data ? (size_t)sqlite3_column_bytes(statement, column) : 0};
    return data || sqlite3_errcode(sqlite3_db_handle(statement)) != SQLITE_NOMEM;
}
