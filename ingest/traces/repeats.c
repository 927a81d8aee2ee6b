#include "ingest/traces/repeats.h"

#include "ingest/traces/stream.h"
#include "schema/path.h"
#include "schema/trace_tables.h"
#include "schema/vec.h"

enum { DIGEST_TEXT_SIZE = 2 * HASH128_SIZE + 1 };

struct earlier {
    int64_t id;
    char digest[DIGEST_TEXT_SIZE];
    bool is_repeat;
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

enum { ID, PATH, SIZE, MODIFIED, DIGEST, MAY_BE_START, IS_SAME_FILE };

static const char *text_at(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column) ?: "";
}

/* Format 1 has no digests, but its file may still be there. */
static void find_digest(sqlite3_stmt *row, char ret[DIGEST_TEXT_SIZE])
{
    struct stat status;
    sqlite3_snprintf(DIGEST_TEXT_SIZE, ret, "%s", text_at(row, DIGEST));
    if (!ret[0] && !stat(text_at(row, PATH), &status) &&
        status.st_size == sqlite3_column_int64(row, SIZE) &&
        nanoseconds_of(status.st_mtim) == sqlite3_column_int64(row, MODIFIED))
        digest_file(text_at(row, PATH), UINT64_MAX, ret);
}

static struct earlier compare_row(sqlite3_stmt *row, const char *path, const char *digest)
{
    struct earlier earlier = {.id = sqlite3_column_int64(row, ID)};
    find_digest(row, earlier.digest);
    if (!earlier.digest[0]) {
        earlier.is_repeat = sqlite3_column_int(row, IS_SAME_FILE);
        return earlier;
    }
    earlier.is_repeat = !strcmp(earlier.digest, digest);
    if (!earlier.is_repeat && sqlite3_column_int(row, MAY_BE_START)) {
        char start[DIGEST_TEXT_SIZE];
        digest_file(path, (uint64_t)sqlite3_column_int64(row, SIZE), start);
        earlier.is_repeat = !strcmp(earlier.digest, start);
    }
    return earlier;
}

static bool list_earlier(sqlite3 *db, int64_t recording, const char *path, const char *digest,
                         earlier_list *ret, struct error *error)
{
    sqlite3_stmt *rows = trace_db_prepare(
        db,
        "SELECT o.id, o.path, o.size, o.modified, o.digest, NOT o.complete AND o.size < n.size,"
        " o.path = n.path AND o.size = n.size AND o.modified = n.modified"
        " FROM recordings AS n, recordings AS o WHERE n.id = ?1 AND o.id != ?1",
        error);
    if (!rows)
        return false;
    sqlite3_bind_int64(rows, 1, recording);
    bool ok = true;
    for (int code; ok && (code = sqlite3_step(rows)) != SQLITE_DONE;) {
        if (code != SQLITE_ROW) {
            ok = trace_db_failed(db, error);
            break;
        }
        struct earlier earlier = compare_row(rows, path, digest);
        if (earlier.is_repeat || (earlier.digest[0] && !*text_at(rows, DIGEST)))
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

bool repeats_remove(sqlite3 *db, int64_t recording, const char *path,
                    const uint8_t digest[HASH128_SIZE], bool *ret_any, struct error *error)
{
    static const char set_digest[] = "UPDATE recordings SET digest = ?2 WHERE id = ?1";
    char text[DIGEST_TEXT_SIZE];
    hex_format((struct bytes){digest, HASH128_SIZE}, text);
    earlier_list list = {0};
    bool ok = run(db, set_digest, recording, text, error) &&
              list_earlier(db, recording, path, text, &list, error);
    *ret_any = false;
    for (size_t i = 0; ok && i < list.count; i++) {
        const struct earlier *earlier = &list.items[i];
        *ret_any |= earlier->is_repeat;
        ok = earlier->is_repeat ? remove_recording(db, earlier->id, error)
                                : run(db, set_digest, earlier->id, earlier->digest, error);
    }
    free(list.items);
    return ok;
}
