#include "schema/archive/connection.h"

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
    differ_clear(&archive->differ);
    free(archive->differences.data);
    free(archive->rebuilt[0].data);
    free(archive->rebuilt[1].data);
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

int archive_wait(void *context, int tries)
{
    struct archive *archive = context;
    return lock_wait_sleep(archive->lock_wait, tries, archive->lock_wait_ms);
}

bool connection_take_image(sqlite3 *db, struct bytes image)
{
    unsigned char *copy = sqlite3_malloc64(image.size + 1);
    sqlite3_int64 size = (sqlite3_int64)image.size;
    if (copy && size)
        memcpy(copy, image.data, image.size);
    if (!copy || sqlite3_deserialize(db, "main", copy, size, size,
                                     SQLITE_DESERIALIZE_FREEONCLOSE |
                                         SQLITE_DESERIALIZE_READONLY) != SQLITE_OK)
        return false;
    connection_distrust(db);
    return true;
}
