#include "ingest/traces/repeats.h"

#include "ingest/traces/stream.h"
#include "schema/base/path.h"
#include "schema/base/vec.h"
#include "schema/traces/trace_tables.h"

enum { DIGEST_TEXT_SIZE = 2 * HASH128_SIZE + 1 };

struct earlier {
    int64_t id;
    char digest[DIGEST_TEXT_SIZE];
    enum repeat repeat;
};

typedef VEC(struct earlier) earlier_list;

static bool hash_stream(struct stream *stream, uint64_t limit, struct hasher *hasher)
{
    struct error no_digest;
    for (struct bytes next; limit; limit -= next.size) {
        if (!stream_peek(stream, 1, &next, &no_digest))
            return false;
        if (!next.size)
            break;
        next.size = (size_t)MIN(next.size, limit);
        hasher_add(hasher, next);
        stream_skip(stream, next.size);
    }
    return true;
}

/* Of up to `limit` bytes of a regular file. Empty if they cannot be read. */
static void digest_file(const char *path, uint64_t limit, char ret[DIGEST_TEXT_SIZE])
{
    struct stat status;
    struct stream *stream = NULL;
    struct error no_digest;
    uint8_t digest[HASH128_SIZE];
    struct hasher *hasher = hasher_create();
    ret[0] = 0;
    if (hasher && strcmp(path, "-") != 0 && !stat(path, &status) && S_ISREG(status.st_mode) &&
        stream_open(path, &stream, &no_digest) && hash_stream(stream, limit, hasher)) {
        hasher_result(hasher, digest);
        hex_format((struct bytes){digest, sizeof(digest)}, ret);
    }
    stream_close(stream);
    free(hasher);
}

enum { ID, PATH, SIZE, MODIFIED, DIGEST, MAY_BE_START, MAY_BE_WHOLE, IS_SAME_FILE, NEW_SIZE };

static const char *text_at(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column) ?: "";
}

static bool is_still_there(sqlite3_stmt *row)
{
    struct stat status;
    return !stat(text_at(row, PATH), &status) &&
           status.st_size == sqlite3_column_int64(row, SIZE) &&
           nanoseconds_of(status.st_mtim) == sqlite3_column_int64(row, MODIFIED);
}

/* Format 1 has no digests, but its file may still be there. */
static void find_digest(sqlite3_stmt *row, char ret[DIGEST_TEXT_SIZE])
{
    sqlite3_snprintf(DIGEST_TEXT_SIZE, ret, "%s", text_at(row, DIGEST));
    if (!ret[0] && is_still_there(row))
        digest_file(text_at(row, PATH), UINT64_MAX, ret);
}

#define SAMPLES_OF(recording)                                                                      \
    "SELECT timestamp, cpu, weight FROM samples"                                                   \
    " WHERE event_id IN (SELECT id FROM events WHERE recording_id = " recording ")"
#define MODULES_OF(recording) "SELECT path, build_id FROM modules WHERE recording_id = " recording
#define LOCATIONS_OF(recording, test)                                                              \
    "(SELECT count(*) FROM locations WHERE recording_id = " recording " AND name " test            \
    " '" TRACE_CUT_STACK "')"

// clang-format off
/* No two recordings have their samples in the same nanoseconds. */
static const char has_no_other_samples[] =
    "SELECT EXISTS (" SAMPLES_OF("?1") " AND timestamp > 0)"
    " AND NOT EXISTS (" SAMPLES_OF("?1") " EXCEPT " SAMPLES_OF("?2") ")";

/* It has no other builds, and for lack of some it has lost callers. */
static const char has_only_more_cut_stacks[] =
    "SELECT CASE WHEN EXISTS ("
    MODULES_OF("?1") " AND build_id IS NOT NULL EXCEPT " MODULES_OF("?2") ")"
    " THEN 0 ELSE " LOCATIONS_OF("?1", "IS")
    " AND " LOCATIONS_OF("?1", "IS NOT") " < " LOCATIONS_OF("?2", "IS NOT") " END";
// clang-format on

struct arrival {
    sqlite3 *db;
    int64_t id;
    const char *path, *digest;
};

static bool ask(const struct arrival *arrival, const char *sql, int64_t earlier, bool *ret,
                struct error *error)
{
    sqlite3_stmt *query = trace_db_prepare(arrival->db, sql, error);
    if (!query)
        return false;
    sqlite3_bind_int64(query, 1, arrival->id);
    sqlite3_bind_int64(query, 2, earlier);
    bool ok = sqlite3_step(query) == SQLITE_ROW || trace_db_failed(arrival->db, error);
    *ret = ok && sqlite3_column_int(query, 0);
    sqlite3_finalize(query);
    return ok;
}

static bool starts_with_digest(const char *path, int64_t size, const char *digest)
{
    char start[DIGEST_TEXT_SIZE];
    digest_file(path, (uint64_t)size, start);
    return start[0] && !strcmp(start, digest);
}

static bool compare_row(const struct arrival *arrival, sqlite3_stmt *row, struct earlier *ret,
                        struct error *error)
{
    *ret = (struct earlier){.id = sqlite3_column_int64(row, ID)};
    find_digest(row, ret->digest);
    if (ret->digest[0] ? !strcmp(ret->digest, arrival->digest)
                       : sqlite3_column_int(row, IS_SAME_FILE)) {
        bool is_poorer = false; /* format 1 did not mark cut stacks */
        if (*text_at(row, DIGEST) &&
            !ask(arrival, has_only_more_cut_stacks, ret->id, &is_poorer, error))
            return false;
        ret->repeat = is_poorer ? REPEAT_IS_POORER : REPEAT_REPLACES;
    } else if (sqlite3_column_int(row, MAY_BE_START) &&
               starts_with_digest(arrival->path, sqlite3_column_int64(row, SIZE), ret->digest)) {
        ret->repeat = REPEAT_REPLACES;
    } else if (sqlite3_column_int(row, MAY_BE_WHOLE)) {
        bool is_part = is_still_there(row) &&
                       starts_with_digest(text_at(row, PATH), sqlite3_column_int64(row, NEW_SIZE),
                                          arrival->digest);
        if (!is_part && !ask(arrival, has_no_other_samples, ret->id, &is_part, error))
            return false;
        ret->repeat = is_part ? REPEAT_IS_PART : REPEAT_NONE;
    }
    return true;
}

static bool list_earlier(const struct arrival *arrival, earlier_list *ret, struct error *error)
{
    sqlite3_stmt *rows = trace_db_prepare(
        arrival->db,
        "SELECT o.id, o.path, o.size, o.modified, o.digest, NOT o.complete AND o.size < n.size,"
        " NOT n.complete AND o.format = n.format,"
        " o.path = n.path AND o.size = n.size AND o.modified = n.modified, n.size"
        " FROM recordings AS n, recordings AS o WHERE n.id = ?1 AND o.id != ?1",
        error);
    if (!rows)
        return false;
    sqlite3_bind_int64(rows, 1, arrival->id);
    bool ok = true;
    for (int code; ok && (code = sqlite3_step(rows)) != SQLITE_DONE;) {
        struct earlier earlier;
        if (code != SQLITE_ROW) {
            ok = trace_db_failed(arrival->db, error);
            break;
        }
        ok = compare_row(arrival, rows, &earlier, error);
        if (ok && (earlier.repeat || (earlier.digest[0] && !*text_at(rows, DIGEST))))
            ok = vec_push(ret, earlier) || fail_nomem(error);
    }
    sqlite3_finalize(rows);
    return ok;
}

static bool run(sqlite3 *db, const char *sql, int64_t recording, const char *digest,
                struct error *error)
{
    sqlite3_stmt *statement = trace_db_prepare(db, sql, error);
    if (!statement)
        return false;
    sqlite3_bind_int64(statement, 1, recording);
    if (digest)
        sqlite3_bind_text(statement, 2, digest, -1, SQLITE_STATIC);
    bool ok = sqlite3_step(statement) == SQLITE_DONE || trace_db_failed(db, error);
    sqlite3_finalize(statement);
    return ok;
}

static bool remove_recording(sqlite3 *db, int64_t recording, struct error *error)
{
    static const char *const removals[] = {
        "DELETE FROM samples WHERE event_id IN (SELECT id FROM events WHERE recording_id = ?1)",
        "DELETE FROM ranges WHERE event_id IN (SELECT id FROM events WHERE recording_id = ?1)",
        "DELETE FROM sample_labels WHERE recording_id = ?1",
        "DELETE FROM events WHERE recording_id = ?1",
        "DELETE FROM threads WHERE recording_id = ?1",
        "DELETE FROM modules WHERE recording_id = ?1",
        "DELETE FROM mappings WHERE recording_id = ?1",
        "DELETE FROM locations WHERE recording_id = ?1",
        "DELETE FROM stacks WHERE recording_id = ?1",
        "DELETE FROM recordings WHERE id = ?1",
    };
    for (size_t i = 0; i < COUNT_OF(removals); i++)
        if (!run(db, removals[i], recording, NULL, error))
            return false;
    return true;
}

bool repeats_resolve(sqlite3 *db, int64_t *recording, const char *path,
                     const uint8_t digest[HASH128_SIZE], enum repeat *ret, struct error *error)
{
    static const char set_digest[] = "UPDATE recordings SET digest = ?2 WHERE id = ?1";
    char text[DIGEST_TEXT_SIZE];
    hex_format((struct bytes){digest, HASH128_SIZE}, text);
    struct arrival arrival = {db, *recording, path, text};
    earlier_list list = {0};
    bool ok = run(db, set_digest, arrival.id, text, error) && list_earlier(&arrival, &list, error);
    *ret = REPEAT_NONE;
    for (size_t i = 0; ok && i < list.count; i++) {
        const struct earlier *earlier = &list.items[i];
        *ret = MAX(*ret, earlier->repeat);
        if (earlier->repeat == REPEAT_REPLACES) {
            ok = remove_recording(db, earlier->id, error);
        } else if (earlier->repeat) {
            ok = remove_recording(db, arrival.id, error);
            *recording = earlier->id;
        } else {
            ok = run(db, set_digest, earlier->id, earlier->digest, error);
        }
    }
    free(list.items);
    return ok;
}

static bool add_proven(sqlite3_stmt *row, proven_modules *ret)
{
    struct proven_module module;
    if (!build_id_parse(bytes_of_string(text_at(row, 2)), &module.id))
        return true;
    module.path = strdup(text_at(row, 1));
    if (module.path && vec_push(ret, module))
        return true;
    free(module.path);
    return false;
}

bool repeats_recall(sqlite3 *db, const char *path, proven_modules *ret, struct error *error)
{
    sqlite3_stmt *rows =
        trace_db_prepare(db,
                         "SELECT r.digest, m.path, m.build_id FROM modules AS m"
                         " JOIN recordings AS r ON r.id = m.recording_id WHERE r.digest IS NOT NULL"
                         " GROUP BY r.id, m.path HAVING count(*) = 1 AND m.matched_by = 'file'",
                         error);
    if (!rows)
        return false;
    char digest[DIGEST_TEXT_SIZE];
    int code = sqlite3_step(rows);
    if (code == SQLITE_ROW)
        digest_file(path, UINT64_MAX, digest);
    bool ok = true;
    for (; ok && code == SQLITE_ROW; code = sqlite3_step(rows))
        ok = strcmp(text_at(rows, 0), digest) != 0 || add_proven(rows, ret) || fail_nomem(error);
    ok = ok && (code == SQLITE_DONE || trace_db_failed(db, error));
    sqlite3_finalize(rows);
    return ok;
}
