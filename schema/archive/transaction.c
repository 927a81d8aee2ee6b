#include "schema/archive/transaction.h"

#include "schema/archive/tables.h"

bool archive_begin_read(struct archive *archive, bool *ret_present, struct error *error)
{
    *ret_present = false;
    if (!tables_check(archive, &archive->version, error))
        return false;
    *ret_present = archive->version > 0;
    return true;
}

bool archive_resume_read(struct archive *archive, struct error *error)
{
    /* It is left running, or each block would take the lock anew. */
    sqlite3_stmt *query = archive_prepare(archive, "SELECT 1 FROM @sqlite_master", error);
    return query && archive_step(archive, query, error) != STEP_FAILED;
}

void archive_end_read(struct archive *archive)
{
    archive_reset(archive);
}

bool archive_take_write_lock(struct archive *archive, struct error *error)
{
    return archive_exec(archive, "BEGIN IMMEDIATE", error);
}

bool archive_upgrade(struct archive *archive, struct error *error)
{
    int version;
    bool ok = tables_check(archive, &version, error);
    archive_end_read(archive);
    if (!ok || !tables_migrate(archive, version, error))
        return archive_end_write(archive, false, error);
    archive->version = FORMAT_VERSION;
    return true;
}

bool archive_begin_write(struct archive *archive, struct error *error)
{
    return archive_take_write_lock(archive, error) && archive_upgrade(archive, error);
}

bool archive_end_write(struct archive *archive, bool ok, struct error *error)
{
    archive_end_read(archive);
    ok = ok && archive_exec(archive, "COMMIT", error);
    if (!sqlite3_get_autocommit(archive->db))
        sqlite3_exec(archive->db, "ROLLBACK", NULL, NULL, NULL);
    return ok;
}

bool archive_start_file(struct archive *archive, struct error *error)
{
    bool is_empty;
    if (!tables_prepare_file(archive, &is_empty, error))
        return false;
    if (!is_empty)
        return true;
    return archive_begin_write(archive, error) && archive_end_write(archive, true, error);
}
