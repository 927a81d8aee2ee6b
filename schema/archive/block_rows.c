#include "schema/archive/block_rows.h"

enum { DATA_COLUMN = 1, BASE_COLUMN = 2 };

struct row {
    struct bytes data;
    int64_t base; /* 0 if it has none */
};

/* The query names no columns, so that it fits both formats, even when the archive is migrated
 * between two calls. A missing row is empty. */
static bool read_row(struct archive *archive, int64_t id, struct row *ret, struct error *error)
{
    sqlite3_stmt *query =
        archive_prepare(archive, "SELECT * FROM @symlite_blocks WHERE id = ?1", error);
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

/* Difference n lies in archive->differences from bounds[n] on, and the last is the root's. */
static bool apply_all(struct archive *archive, const size_t *bounds, struct block_rows *rows,
                      struct error *error)
{
    if (archive->differences.failed)
        return fail_nomem(error);
    struct bytes block = rows->root_block;
    for (unsigned n = rows->differences; n--;) {
        struct bytes difference = {archive->differences.data + bounds[n],
                                   bounds[n + 1] - bounds[n]};
        struct buffer *rebuilt = &archive->rebuilt[n % 2];
        enum fault fault = difference_apply(&archive->differ, block, difference, rebuilt);
        if (fault)
            return fault != FAULT_NOMEM || fail_nomem(error);
        block = buffer_bytes(rebuilt);
    }
    rows->block = block;
    return true;
}

bool block_rows_read(struct archive *archive, int64_t id, struct block_rows *ret,
                     struct error *error)
{
    struct row row;
    *ret = (struct block_rows){bytes_of_string(""), .holder = id};
    if (!read_row(archive, id, &row, error))
        return false;
    if (row.base && !row.data.size) {
        ret->holder = row.base;
        if (!read_row(archive, ret->holder, &row, error))
            return false;
    }
    size_t bounds[MOST_DIFFERENCES + 1] = {0};
    buffer_reset(&archive->differences);
    for (ret->root = ret->holder; row.base;) {
        if (ret->differences == MOST_DIFFERENCES || !row.data.size ||
            row.data.size > BLOCK_MAX_SIZE)
            return true;
        put_bytes(&archive->differences, row.data.data, row.data.size);
        bounds[++ret->differences] = archive->differences.size;
        ret->root = row.base;
        if (!read_row(archive, ret->root, &row, error))
            return false;
    }
    ret->root_block = row.data;
    return !row.data.size || apply_all(archive, bounds, ret, error);
}
