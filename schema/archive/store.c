#include "schema/archive/store.h"

#include "schema/archive/likeness.h"
#include "schema/archive/release.h"
#include "schema/archive/share.h"
#include "schema/base/hash.h"

static bool write_blocks(struct archive *archive, struct layer_record *layer,
                         const struct buffer *blocks, int64_t *written, struct error *error)
{
    /* Ids are never used twice: a damaged layer may still claim those that it has lost. */
    sqlite3_stmt *last = archive_prepare(
        archive,
        "SELECT max(coalesce((SELECT max(id) FROM symlite_blocks), 0),"
        " coalesce((SELECT value + 0 FROM symlite_meta WHERE key = 'last_block'), 0))",
        error);
    if (!last || archive_step(archive, last, error) == STEP_FAILED)
        return false;
    int64_t last_id = sqlite3_column_int64(last, 0);
    sqlite3_reset(last);
    if (last_id < 0 || last_id >= INT64_C(1) << 55)
        return fail(error, FAULT_CORRUPT, "%s: the archive is damaged: a block has the id %lld",
                    archive_name(archive), (long long)last_id);

    layer->first_block = last_id + 1;
    layer->digest = (int64_t)hash64(blocks[0].data, blocks[0].size, 0);
    if (!share_write(archive, layer, blocks, written, error))
        return false;
    return archive_run(archive, error, "REPLACE INTO symlite_meta VALUES('last_block', ?)", "i",
                       last_id + layer->blocks);
}

static bool write_record(struct archive *archive, const struct build_record *record,
                         struct error *error)
{
    struct bytes id = build_id_bytes(&record->id), go_id = build_id_bytes(&record->go_id);
    bool ok =
        archive_run(archive, error,
                    "REPLACE INTO symlite_builds VALUES(?, nullif(?, x''), ?, ?, ?)", "bbtii", id,
                    go_id, record->arch, record->added, (int64_t)record_checksum(record)) &&
        archive_run(archive, error, "DELETE FROM symlite_layers WHERE build_id = ?", "b", id);
    if (ok && go_id.size)
        ok = archive_run(archive, error, "REPLACE INTO symlite_aliases VALUES(?, ?)", "bb", go_id,
                         id);
    for (size_t i = 0; ok && i < record->layer_count; i++) {
        const struct layer_record *layer = &record->layers[i];
        ok = archive_run(
            archive, error, "INSERT INTO symlite_layers VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            "biiiiiiiii", id, (int64_t)i, layer->contents, layer->symbols, layer->missing,
            layer->ingester, layer->first_block, layer->blocks, layer->bytes, layer->digest);
    }
    return ok;
}

static bool drop_blocks(struct archive *archive, const struct build_id *id,
                        const struct layer_record *layer, struct error *error)
{
    return likeness_remove(archive, id, layer, error) &&
           release_rows(archive, layer->first_block, layer->first_block + layer->blocks, error);
}

static bool drop_covered(struct archive *archive, struct build_record *record,
                         const struct layer_record *layer, struct error *error)
{
    size_t kept = 0;
    for (size_t i = 0; i < record->layer_count; i++) {
        const struct layer_record *old = &record->layers[i];
        if (!layer_covers(layer, old))
            record->layers[kept++] = *old;
        else if (!drop_blocks(archive, &record->id, old, error))
            return false;
    }
    record->layer_count = kept;
    return true;
}

bool store_drop_layers(struct archive *archive, struct build_record *record, struct error *error)
{
    for (; record->layer_count; record->layer_count--)
        if (!drop_blocks(archive, &record->id, &record->layers[record->layer_count - 1], error))
            return false;
    return true;
}

bool store_layer(struct archive *archive, struct build_record *record,
                 const struct layer_record *layer, const struct buffer *blocks, struct error *error)
{
    struct layer_record added = *layer;
    if (!drop_covered(archive, record, layer, error))
        return false;
    if (record->layer_count == BUILD_MAX_LAYERS) {
        char hex[BUILD_ID_HEX_SIZE];
        return fail(error, FAULT_INVALID, "%s: build %s is already made of %d different files",
                    archive_name(archive), build_id_format(&record->id, hex), BUILD_MAX_LAYERS);
    }
    if (!write_blocks(archive, &added, blocks, &record->written, error))
        return false;

    size_t place = record->layer_count++;
    for (; place && layer_compare(&added, &record->layers[place - 1]) > 0; place--)
        record->layers[place] = record->layers[place - 1];
    record->layers[place] = added;
    return write_record(archive, record, error);
}

bool store_path(struct archive *archive, const struct build_id *id, const char *path,
                enum path_kind kind, int64_t time, struct error *error)
{
    return archive_run(archive, error,
                       "INSERT INTO symlite_paths"
                       " SELECT ?1, ?2, ?3 + count(*), ?4 FROM symlite_paths WHERE build_id = ?1"
                       " ON CONFLICT DO UPDATE SET added = ?4 WHERE added < ?4",
                       "btii", build_id_bytes(id), path, (int64_t)kind << 32, time);
}

bool store_paths(struct archive *archive, const struct build_record *identity, const strings *paths,
                 enum path_kind kind, struct error *error)
{
    for (size_t i = 0; i < paths->count; i++)
        if (!store_path(archive, &identity->id, paths->items[i], kind, identity->added, error))
            return false;
    return true;
}

bool store_labels(struct archive *archive, const struct build_id *id, const strings *labels,
                  struct error *error)
{
    for (size_t i = 0; i < labels->count; i++)
        if (!archive_run(archive, error, "INSERT OR IGNORE INTO symlite_labels VALUES(?, ?)", "bt",
                         build_id_bytes(id), labels->items[i]))
            return false;
    return true;
}

bool store_time(struct archive *archive, const struct build_id *id, int64_t time,
                struct error *error)
{
    return archive_run(archive, error,
                       "UPDATE symlite_builds SET added = ?2 WHERE build_id = ?1 AND added < ?2",
                       "bi", build_id_bytes(id), time);
}

/* Its record cannot be trusted, so whole tables are searched. */
static bool drop_damaged(struct archive *archive, struct bytes id, struct error *error)
{
    sqlite3_stmt *ranges =
        archive_query(archive, error,
                      "SELECT max(first_block, 1), first_block + blocks FROM symlite_layers l"
                      " WHERE build_id = ?1 AND NOT EXISTS (SELECT 1 FROM symlite_layers o"
                      " WHERE o.build_id != ?1 AND o.first_block < l.first_block + l.blocks"
                      " AND l.first_block < o.first_block + o.blocks)",
                      "b", id);
    if (!ranges)
        return false;
    enum step step;
    while ((step = archive_step(archive, ranges, error)) == STEP_ROW)
        if (!release_rows(archive, sqlite3_column_int64(ranges, 0), sqlite3_column_int64(ranges, 1),
                          error))
            return false;
    if (step == STEP_FAILED)
        return false;
    if (!archive_run(archive, error,
                     "DELETE FROM symlite_likeness WHERE first_block NOT IN"
                     " (SELECT first_block FROM symlite_layers WHERE build_id != ?)",
                     "b", id))
        return false;
    return archive_run(archive, error, "DELETE FROM symlite_aliases WHERE build_id = ?", "b", id);
}

bool store_open_build(struct archive *archive, const struct build_record *identity, bool force,
                      struct build_record *ret, bool *ret_was_there, struct error *error)
{
    bool sound = catalog_read(archive, &identity->id, ret, error);
    if (!sound && (!force || error->fault != FAULT_CORRUPT ||
                   !drop_damaged(archive, build_id_bytes(&identity->id), error)))
        return false;
    *ret_was_there = !sound || ret->layer_count;
    if (!sound)
        *ret = (struct build_record){.id = identity->id};
    memcpy(ret->arch, identity->arch, sizeof(ret->arch));
    if (identity->go_id.size)
        ret->go_id = identity->go_id;
    ret->added = MAX(ret->added, identity->added);
    return true;
}

bool store_remove(struct archive *archive, const struct build_id *id,
                  const struct build_record *record, struct error *error)
{
    static const char *const deletions[] = {"DELETE FROM symlite_layers WHERE build_id = ?",
                                            "DELETE FROM symlite_builds WHERE build_id = ?",
                                            "DELETE FROM symlite_paths WHERE build_id = ?",
                                            "DELETE FROM symlite_labels WHERE build_id = ?"};
    bool ok = record ? archive_run(archive, error,
                                   "DELETE FROM symlite_aliases WHERE alias = ? AND build_id = ?",
                                   "bb", build_id_bytes(&record->go_id), build_id_bytes(id))
                     : drop_damaged(archive, build_id_bytes(id), error);
    for (size_t i = 0; ok && record && i < record->layer_count; i++)
        ok = drop_blocks(archive, &record->id, &record->layers[i], error);
    for (size_t i = 0; ok && i < COUNT_OF(deletions); i++)
        ok = archive_run(archive, error, deletions[i], "b", build_id_bytes(id));
    return ok;
}
