#include "schema/archive/block_rows.h"

enum { DATA_COLUMN = 1, BASE_COLUMN = 2, MOST_ROWS = 3 };

struct row {
    struct bytes data;
    int64_t base; /* 0 if it has none */
};

/* A statement for each depth keeps the bytes of all. They name no columns, so that they fit both
 * formats, even when the archive is migrated between two calls. A missing row is empty. */
static bool read_row(struct archive *archive, unsigned depth, int64_t id, struct row *ret,
                     struct error *error)
{
    static const char *const queries[MOST_ROWS] = {"SELECT * FROM @symlite_blocks WHERE id = ?1",
                                                   "SELECT * FROM @symlite_blocks b WHERE id = ?1",
                                                   "SELECT * FROM @symlite_blocks c WHERE id = ?1"};
    sqlite3_stmt *query = archive_prepare(archive, queries[depth], error);
    if (!query)
        return false;
    sqlite3_bind_int64(query, 1, id);
    enum step step = archive_step(archive, query, error);
    *ret = (struct row){.data = bytes_of_string("")};
    if (step != STEP_ROW)
        return step == STEP_DONE;
    if (sqlite3_column_count(query) > BASE_COLUMN) {
        ret->base = sqlite3_column_int64(query, BASE_COLUMN);
    } else if (sqlite3_column_type(query, DATA_COLUMN) == SQLITE_INTEGER) {
        int64_t shared = sqlite3_column_int64(query, DATA_COLUMN);
        ret->base = MIN(shared, 0);
        return true;
    }
    return column_bytes(query, DATA_COLUMN, &ret->data) || fail_nomem(error);
}

bool block_rows_read(struct archive *archive, int64_t id, struct block_rows *ret,
                     struct error *error)
{
    struct row row, base;
    *ret = (struct block_rows){bytes_of_string(""), .holder = id};
    if (!read_row(archive, 0, id, &row, error))
        return false;
    if (row.base && !row.data.size) {
        ret->holder = row.base;
        if (!read_row(archive, 1, ret->holder, &row, error))
            return false;
    }
    if (!row.base) {
        *ret = (struct block_rows){row.data, ret->holder, ret->holder, row.data};
        return true;
    }
    if (!read_row(archive, 2, row.base, &base, error))
        return false;
    if (base.base || !base.data.size)
        return true;
    enum fault fault = difference_apply(&archive->differ, base.data, row.data, &archive->rebuilt);
    if (!fault)
        *ret =
            (struct block_rows){buffer_bytes(&archive->rebuilt), ret->holder, row.base, base.data};
    return fault != FAULT_NOMEM || fail_nomem(error);
}
