#include "schema/archive/tables.h"

#include <stdio.h>

/* migrations[n] takes an archive from format n to n + 1; format 0 is a database with no archive.
 * A released entry is never edited. Only writers migrate: an archive may be read-only, so readers
 * must go on understanding every released format. docs/format.md describes the columns. */
static const char *const migrations[FORMAT_VERSION] = {
    "CREATE TABLE symlite_meta(key TEXT PRIMARY KEY, value) WITHOUT ROWID;"
    "CREATE TABLE symlite_builds(build_id BLOB PRIMARY KEY, go_id BLOB, arch TEXT NOT NULL,"
    " added INTEGER NOT NULL, checksum INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE symlite_aliases(alias BLOB, build_id BLOB,"
    " PRIMARY KEY(alias, build_id)) WITHOUT ROWID;"
    "CREATE TABLE symlite_paths(build_id BLOB, path TEXT, preference INTEGER NOT NULL,"
    " PRIMARY KEY(build_id, path)) WITHOUT ROWID;"
    "CREATE INDEX symlite_paths_by_path ON symlite_paths(path);"
    "CREATE TABLE symlite_labels(build_id BLOB, label TEXT,"
    " PRIMARY KEY(build_id, label)) WITHOUT ROWID;"
    "CREATE TABLE symlite_layers(build_id BLOB, rank INTEGER, contents INTEGER NOT NULL,"
    " symbols INTEGER NOT NULL, missing INTEGER NOT NULL, ingester INTEGER NOT NULL,"
    " first_block INTEGER NOT NULL, blocks INTEGER NOT NULL, bytes INTEGER NOT NULL,"
    " digest INTEGER NOT NULL, PRIMARY KEY(build_id, rank)) WITHOUT ROWID;"
    "CREATE TABLE symlite_blocks(id INTEGER PRIMARY KEY, data BLOB NOT NULL);",

    "UPDATE symlite_blocks AS b SET data = coalesce((SELECT data FROM symlite_blocks"
    " WHERE id = b.data AND id < 0 AND typeof(data) = 'blob'), x'')"
    " WHERE EXISTS (SELECT 1 FROM symlite_blocks WHERE id < 0) AND typeof(data) = 'integer';"
    "DELETE FROM symlite_blocks WHERE id < 0;"
    "DROP INDEX IF EXISTS symlite_blocks_by_shared;"
    "ALTER TABLE symlite_blocks ADD COLUMN base INTEGER;"
    "ALTER TABLE symlite_blocks ADD COLUMN ownerless INTEGER DEFAULT 0;"
    "ALTER TABLE symlite_paths ADD COLUMN added INTEGER;"
    "UPDATE symlite_paths AS p SET added ="
    " (SELECT added FROM symlite_builds WHERE build_id = p.build_id);"
    "CREATE INDEX symlite_blocks_by_base ON symlite_blocks(base) WHERE base IS NOT NULL;"
    "CREATE INDEX symlite_layers_by_block ON symlite_layers(first_block);"
    "CREATE TABLE symlite_likeness(hash INTEGER, first_block INTEGER,"
    " PRIMARY KEY(hash, first_block)) WITHOUT ROWID;",
};

static const int table_counts[FORMAT_VERSION + 1] = {0, 7, 8};

/* Not IN, for which each search for a build would make a temporary table. */
#define IS_OURS                                                                                    \
    "CASE lower(name) WHEN 'symlite_meta' THEN 1 WHEN 'symlite_builds' THEN 1"                     \
    " WHEN 'symlite_aliases' THEN 1 WHEN 'symlite_paths' THEN 1 WHEN 'symlite_labels' THEN 1"      \
    " WHEN 'symlite_layers' THEN 1 WHEN 'symlite_blocks' THEN 1 WHEN 'symlite_likeness' THEN 1"    \
    " ELSE 0 END"

/* Views and virtual tables have no root page. */
static const char count_tables[] =
    "SELECT count(*), total(type = 'table' AND rootpage > 0),"
    " total(type = 'table' AND rootpage > 0 AND name = 'symlite_meta')"
    " FROM @sqlite_master WHERE name LIKE 'symlite%' AND " IS_OURS " AND type IN ('table', 'view')";

bool tables_find_others(struct archive *archive, bool *ret_found, struct error *error)
{
    int64_t count;
    if (!archive_number(archive,
                        "SELECT count(*) FROM @sqlite_master WHERE type = 'table'"
                        " AND name NOT GLOB 'sqlite_*' AND NOT " IS_OURS,
                        &count, error))
        return false;
    *ret_found = count > 0;
    return true;
}

bool tables_prepare_file(struct archive *archive, bool *ret_empty, struct error *error)
{
    /* Not the file's size: what a killed first writer left is rolled back only by this read. */
    int64_t pages;
    bool ok = archive_number(archive, "PRAGMA page_count", &pages, error);
    archive_reset(archive);
    *ret_empty = ok && !pages;
    if (!*ret_empty)
        return ok;
    /* Each block wastes part of a page, so pages are small. With auto_vacuum the file shrinks when
     * a build goes, inside the same transaction and without needing room for a copy. */
    _Static_assert(ARCHIVE_PAGE_SIZE == 1024, "the pragma says so");
    return archive_exec(archive, "PRAGMA page_size=1024; PRAGMA auto_vacuum=FULL", error);
}

static bool read_version(struct archive *archive, int *ret, struct error *error)
{
    sqlite3_stmt *query =
        archive_prepare(archive, "SELECT value FROM @symlite_meta WHERE key = 'format'", error);
    enum step step = query ? archive_step(archive, query, error) : STEP_FAILED;
    if (step == STEP_FAILED)
        return false;
    long long version = step == STEP_ROW ? sqlite3_column_int64(query, 0) : 0;
    if (version < 1)
        return fail(error, FAULT_CORRUPT, "%s: the archive is damaged: it has no format version",
                    archive_name(archive));
    if (version > FORMAT_VERSION)
        return fail(error, FAULT_VERSION,
                    "%s: the archive has format %lld, which is newer than this symlite reads "
                    "(format %d): upgrade symlite",
                    archive_name(archive), version, FORMAT_VERSION);
    *ret = (int)version;
    return true;
}

bool tables_check(struct archive *archive, int *ret_version, struct error *error)
{
    sqlite3_stmt *query = archive_prepare(archive, count_tables, error);
    if (!query || archive_step(archive, query, error) == STEP_FAILED)
        return false;
    *ret_version = 0;
    int named = sqlite3_column_int(query, 0), real = sqlite3_column_int(query, 1);
    if (!named)
        return true;
    /* The version comes first, because a newer format may have other tables. */
    if (sqlite3_column_int(query, 2) && !read_version(archive, ret_version, error))
        return false;
    if (named != table_counts[*ret_version] || real != named)
        return fail(error, FAULT_CORRUPT,
                    "%s: the archive is damaged: a symlite_* table is missing or is not a real "
                    "table",
                    archive_name(archive));
    return true;
}

bool tables_check_keepable(struct archive *archive, struct error *error)
{
    sqlite3_stmt *query = archive_prepare(
        archive, "SELECT max(value + 0) FROM @symlite_meta WHERE key = 'write_format'", error);
    if (!query || archive_step(archive, query, error) == STEP_FAILED)
        return false;
    long long version = sqlite3_column_int64(query, 0);
    sqlite3_reset(query);
    return version <= FORMAT_VERSION ||
           fail(error, FAULT_VERSION,
                "%s: the archive has additions of format %lld, so this symlite (format %d) can "
                "read it but not change or copy it: upgrade symlite",
                archive_name(archive), version, FORMAT_VERSION);
}

bool tables_migrate(struct archive *archive, int version, struct error *error)
{
    if (version && !tables_check_keepable(archive, error))
        return false;
    for (; version < FORMAT_VERSION; version++) {
        char stamp[80];
        snprintf(stamp, sizeof(stamp), "REPLACE INTO symlite_meta VALUES('format', %d)",
                 version + 1);
        if (!archive_exec(archive, migrations[version], error) ||
            !archive_exec(archive, stamp, error))
            return false;
    }
    return true;
}
