#include "schema/archive/release.h"

#include "schema/archive/block_rows.h"
#include "schema/archive/fold.h"

/* Rows that are taken to be gone: a range, and one more. */
struct gone {
    int64_t first, end, other;
};

enum need {
    NEED_OWNED, /* or the row is missing */
    NEED_AS_IT_IS,
    NEED_AS_BASE, /* only differences name it */
    NEED_NONE,
};

struct row_state {
    enum need need;
    int64_t base, size;
    int64_t difference_size; /* of the smallest that names it */
};

static bool read_referrers(struct archive *archive, int64_t id, struct gone gone,
                           struct row_state *state, struct error *error)
{
    sqlite3_stmt *query = archive_query(archive, error,
                                        "SELECT length(data) FROM @symlite_blocks"
                                        " WHERE base = ? AND (+id < ? OR +id >= ?) AND id != ?",
                                        "iiii", id, gone.first, gone.end, gone.other);
    if (!query)
        return false;
    enum step step;
    state->need = NEED_NONE;
    while ((step = archive_step(archive, query, error)) == STEP_ROW) {
        int64_t size = sqlite3_column_int64(query, 0);
        if (!size) {
            state->need = NEED_AS_IT_IS;
            break;
        }
        if (state->need == NEED_NONE || size < state->difference_size)
            state->difference_size = size;
        state->need = NEED_AS_BASE;
    }
    sqlite3_reset(query);
    return step != STEP_FAILED;
}

static bool read_state(struct archive *archive, int64_t id, struct gone gone, struct row_state *ret,
                       struct error *error)
{
    *ret = (struct row_state){.need = NEED_OWNED};
    sqlite3_stmt *query = archive_query(
        archive, error, "SELECT base, length(data) FROM @symlite_blocks WHERE id = ? AND ownerless",
        "i", id);
    enum step step = query ? archive_step(archive, query, error) : STEP_FAILED;
    if (step != STEP_ROW)
        return step == STEP_DONE;
    ret->base = sqlite3_column_int64(query, 0);
    ret->size = sqlite3_column_int64(query, 1);
    sqlite3_reset(query);
    return read_referrers(archive, id, gone, ret, error);
}

static bool add_ids(struct archive *archive, const char *sql, int64_t first, int64_t end,
                    row_ids *ret, struct error *error)
{
    sqlite3_stmt *query = archive_query(archive, error, sql, "ii", first, end);
    if (!query)
        return false;
    enum step step;
    while ((step = archive_step(archive, query, error)) == STEP_ROW)
        if (!vec_push(ret, sqlite3_column_int64(query, 0)))
            return fail_nomem(error);
    return step == STEP_DONE;
}

/* Delete or fold the ownerless ones, the newest first. The list grows only when a row goes. */
static bool sweep(struct archive *archive, row_ids *ids, struct error *error)
{
    while (ids->count) {
        int64_t id = ids->items[--ids->count];
        struct row_state state;
        if (!read_state(archive, id, (struct gone){0}, &state, error))
            return false;
        if (state.need == NEED_AS_BASE &&
            !fold_row(archive, id, state.base, state.size, ids, error))
            return false;
        if (state.need != NEED_NONE)
            continue;
        if (!archive_run(archive, error, "DELETE FROM symlite_blocks WHERE id = ?", "i", id))
            return false;
        if (state.base && !vec_push(ids, state.base))
            return fail_nomem(error);
    }
    return true;
}

static bool release(struct archive *archive, int64_t first, int64_t end, row_ids *ids,
                    struct error *error)
{
    if (!add_ids(archive,
                 "SELECT base FROM symlite_blocks WHERE id >= ?1 AND id < ?2 AND +base IS NOT NULL"
                 " UNION SELECT base FROM symlite_blocks WHERE base >= ?1 AND base < ?2",
                 first, end, ids, error))
        return false;
    if (!archive_run(archive, error,
                     "DELETE FROM symlite_blocks AS b WHERE id >= ? AND id < ?"
                     " AND NOT EXISTS (SELECT 1 FROM symlite_blocks WHERE base = b.id)",
                     "ii", first, end))
        return false;
    if (!archive_run(archive, error,
                     "UPDATE symlite_blocks SET ownerless = 1 WHERE id >= ? AND id < ?", "ii",
                     first, end))
        return false;
    return sweep(archive, ids, error);
}

bool release_rows(struct archive *archive, int64_t first, int64_t end, struct error *error)
{
    row_ids ids = {0};
    bool ok = release(archive, first, end, &ids, error);
    free(ids.items);
    return ok;
}

/* What goes of row `id`, and of its bases, when a layer's rows name it no more. */
static bool measure_base(struct archive *archive, int64_t id, struct gone gone, int64_t *total,
                         struct error *error)
{
    for (int depth = 0; id && depth <= MOST_DIFFERENCES; depth++) {
        struct row_state state;
        if (!read_state(archive, id, gone, &state, error))
            return false;
        if (state.need == NEED_AS_BASE && !state.base)
            *total += state.difference_size;
        if (state.need != NEED_NONE)
            break;
        *total += state.size;
        gone.other = id;
        id = state.base;
    }
    return true;
}

static bool measure_layer(struct archive *archive, struct gone gone, row_ids *bases, int64_t *total,
                          struct error *error)
{
    sqlite3_stmt *query = archive_query(
        archive, error,
        "SELECT total(coalesce((SELECT min(length(data)) * (b.base IS NULL) FROM @symlite_blocks"
        " WHERE base = b.id), length(data))) FROM @symlite_blocks b WHERE id >= ? AND id < ?",
        "ii", gone.first, gone.end);
    if (!query || archive_step(archive, query, error) == STEP_FAILED)
        return false;
    *total += sqlite3_column_int64(query, 0);
    sqlite3_reset(query);
    bases->count = 0;
    if (!add_ids(archive,
                 "SELECT DISTINCT +base FROM @symlite_blocks b WHERE id >= ?1 AND id < ?2"
                 " AND +base IS NOT NULL"
                 " AND NOT EXISTS (SELECT 1 FROM @symlite_blocks WHERE base = b.id)",
                 gone.first, gone.end, bases, error))
        return false;
    for (size_t i = 0; i < bases->count; i++)
        if (!measure_base(archive, bases->items[i], gone, total, error))
            return false;
    return true;
}

static bool shares_anything(struct archive *archive, int64_t *ret, struct error *error)
{
    *ret = 0;
    if (!archive_can_share(archive))
        return true;
    return archive_number(archive, "SELECT 1 FROM @symlite_blocks WHERE base > 0", ret, error);
}

bool release_measure(struct archive *archive, const struct build_record *record, int64_t *ret,
                     struct error *error)
{
    int64_t shares;
    if (!shares_anything(archive, &shares, error))
        return false;
    *ret = shares ? 0 : record_total(record).bytes;
    row_ids bases = {0};
    bool ok = true;
    for (size_t i = 0; ok && shares && i < record->layer_count; i++) {
        const struct layer_record *layer = &record->layers[i];
        struct gone gone = {layer->first_block, .end = layer->first_block + layer->blocks};
        ok = measure_layer(archive, gone, &bases, ret, error);
    }
    free(bases.items);
    return ok;
}

bool release_measure_all(struct archive *archive, int64_t *ret, struct error *error)
{
    int64_t shares;
    if (!shares_anything(archive, &shares, error))
        return false;
    if (!shares)
        return archive_number(archive, "SELECT total(bytes) FROM @symlite_layers", ret, error);
    return archive_number(archive, "SELECT total(length(data)) FROM @symlite_blocks", ret, error);
}
