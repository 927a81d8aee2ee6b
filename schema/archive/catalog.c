#include "schema/archive/catalog.h"

#include "schema/archive/block_rows.h"

static bool damaged(struct archive *archive, const struct build_id *id, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    return fail(error, FAULT_CORRUPT, "%s: build %s is damaged: its record fails its checksum",
                archive_name(archive), build_id_format(id, hex));
}

static bool column_id(sqlite3_stmt *query, int column, struct build_id *ret, struct error *error)
{
    struct bytes bytes;
    if (!column_bytes(query, column, &bytes))
        return fail_nomem(error);
    build_id_set(ret, bytes);
    return true;
}

/* Prepare a query whose first parameter is an id. */
static sqlite3_stmt *query_by_id(struct archive *archive, const char *sql,
                                 const struct build_id *id, struct error *error)
{
    sqlite3_stmt *query = archive_prepare(archive, sql, error);
    if (query)
        bind_bytes(query, 1, build_id_bytes(id));
    return query;
}

/* The bounds keep sums of these numbers from overflowing. */
static bool layer_is_sane(const struct layer_record *layer)
{
    const int64_t limit = INT64_C(1) << 56;
    return layer->first_block > 0 && layer->first_block < limit && layer->blocks > 0 &&
           layer->blocks <= UINT32_MAX && layer->bytes >= 0 && layer->bytes < limit;
}

static bool read_layers(struct archive *archive, struct build_record *record, struct error *error)
{
    sqlite3_stmt *query = query_by_id(
        archive,
        "SELECT contents, symbols, missing, ingester, first_block, blocks, bytes, digest"
        " FROM @symlite_layers WHERE build_id = ?1 ORDER BY rank",
        &record->id, error);
    enum step step = STEP_FAILED;
    while (query && (step = archive_step(archive, query, error)) == STEP_ROW) {
        struct layer_record layer = {
            sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
            sqlite3_column_int64(query, 2), sqlite3_column_int64(query, 3),
            sqlite3_column_int64(query, 4), sqlite3_column_int64(query, 5),
            sqlite3_column_int64(query, 6), sqlite3_column_int64(query, 7),
        };
        if (record->layer_count == BUILD_MAX_LAYERS || !layer_is_sane(&layer))
            return damaged(archive, &record->id, error);
        record->layers[record->layer_count++] = layer;
    }
    return step == STEP_DONE;
}

bool catalog_read(struct archive *archive, const struct build_id *id, struct build_record *ret,
                  struct error *error)
{
    *ret = (struct build_record){.id = *id};
    if (!read_layers(archive, ret, error))
        return false;
    sqlite3_stmt *query = query_by_id(
        archive, "SELECT go_id, arch, added, checksum FROM @symlite_builds WHERE build_id = ?1", id,
        error);
    enum step step = query ? archive_step(archive, query, error) : STEP_FAILED;
    if (step == STEP_FAILED)
        return false;
    /* Two tables must agree that a build is absent, so damage to one is seen for what it is. */
    if (step == STEP_DONE)
        return !ret->layer_count || damaged(archive, id, error);

    struct bytes arch;
    if (!column_id(query, 0, &ret->go_id, error))
        return false;
    if (!sqlite3_column_text(query, 1) || !column_bytes(query, 1, &arch))
        return sqlite3_errcode(archive->db) == SQLITE_NOMEM ? fail_nomem(error)
                                                            : damaged(archive, id, error);
    memcpy(ret->arch, arch.data, MIN(arch.size, sizeof(ret->arch) - 1));
    ret->added = sqlite3_column_int64(query, 2);
    bool intact = (uint64_t)sqlite3_column_int64(query, 3) == record_checksum(ret);
    return (intact && ret->layer_count) || damaged(archive, id, error);
}

/* The builds table is searched too, so that a damaged alias does not read as an unknown build. */
static bool find_alias(struct archive *archive, const struct build_id *alias,
                       struct build_record *ret, struct error *error)
{
    static const char *const searches[] = {
        "SELECT min(build_id), count(*) FROM @symlite_aliases WHERE alias = ?1",
        "SELECT min(build_id), count(*) FROM @symlite_builds WHERE go_id = ?1",
    };
    for (size_t i = 0; i < COUNT_OF(searches); i++) {
        sqlite3_stmt *query = query_by_id(archive, searches[i], alias, error);
        struct build_id id;
        if (!query || archive_step(archive, query, error) == STEP_FAILED ||
            !column_id(query, 0, &id, error))
            return false;
        if (sqlite3_column_int64(query, 1) != 1)
            continue;
        if (!catalog_read(archive, &id, ret, error))
            return false;
        return bytes_equal(build_id_bytes(&ret->go_id), build_id_bytes(alias)) ||
               damaged(archive, &id, error);
    }
    return true;
}

bool catalog_find(struct archive *archive, const struct build_id *id, struct build_record *ret,
                  size_t *ret_padding, struct error *error)
{
    struct build_id shorter = *id;
    size_t shortest = build_id_unpadded_size(id);
    for (;; shorter.size--) {
        if (!catalog_read(archive, &shorter, ret, error))
            return false;
        if (ret->layer_count || shorter.size == shortest)
            break;
    }
    *ret_padding = id->size - shorter.size;
    return ret->layer_count || !build_id_is_go(id) || find_alias(archive, id, ret, error);
}

bool catalog_next(struct archive *archive, struct build_id *id, struct error *error)
{
    struct build_id last = *id;
    /* From both tables, so that a build which one has lost is found, and found damaged. An id
     * that damage has made too long is that of no build. */
    sqlite3_stmt *query = query_by_id(archive,
                                      "SELECT build_id FROM @symlite_builds WHERE build_id > ?1 "
                                      "AND length(build_id) <= ?2 UNION ALL"
                                      " SELECT build_id FROM @symlite_layers WHERE build_id > ?1 "
                                      "AND length(build_id) <= ?2 ORDER BY 1 LIMIT 1",
                                      &last, error);
    if (!query)
        return false;
    sqlite3_bind_int(query, 2, BUILD_ID_MAX_SIZE);
    enum step step = archive_step(archive, query, error);
    id->size = 0;
    if (step != STEP_ROW)
        return step == STEP_DONE;
    if (!column_id(query, 0, id, error))
        return false;
    if (bytes_compare(build_id_bytes(id), build_id_bytes(&last)) <= 0)
        return fail(error, FAULT_CORRUPT, "%s: the archive is damaged: its builds are out of order",
                    archive_name(archive));
    return true;
}

bool build_ids_hold(const build_ids *ids, size_t count, const struct build_id *id)
{
    for (size_t i = 0; i < count; i++)
        if (bytes_equal(build_id_bytes(&ids->items[i]), build_id_bytes(id)))
            return true;
    return false;
}

static int compare_ids(const void *left, const void *right)
{
    return bytes_compare(build_id_bytes(left), build_id_bytes(right));
}

void build_ids_sort(build_ids *ids)
{
    vec_sort(ids, compare_ids);
    size_t kept = 0;
    for (size_t i = 0; i < ids->count; i++)
        if (!kept || compare_ids(&ids->items[kept - 1], &ids->items[i]))
            ids->items[kept++] = ids->items[i];
    ids->count = kept;
}

bool catalog_match(struct archive *archive, enum catalog_match match, const char *text,
                   build_ids *ret, struct error *error)
{
    static const char *const searches[] = {
        [MATCH_PATH] = "SELECT build_id FROM @symlite_paths WHERE path = ?1",
        [MATCH_FILE_NAME] = "SELECT DISTINCT build_id FROM @symlite_paths"
                            " WHERE substr('/' || path, -length(?1) - 1) = '/' || ?1",
        [MATCH_LABEL] = "SELECT build_id FROM @symlite_labels WHERE label = ?1",
        [MATCH_ALL] = "SELECT build_id FROM @symlite_builds UNION SELECT build_id FROM "
                      "@symlite_layers ORDER BY 1",
        [MATCH_ALL_BY_AGE] =
            "SELECT build_id FROM @symlite_builds b ORDER BY added,"
            " (SELECT max(first_block) FROM @symlite_layers l WHERE l.build_id = b.build_id)",
    };
    sqlite3_stmt *query = archive_prepare(archive, searches[match], error);
    if (!query)
        return false;
    if (match < MATCH_ALL)
        sqlite3_bind_text(query, 1, text, -1, SQLITE_STATIC);
    size_t earlier = ret->count;
    enum step step;
    while ((step = archive_step(archive, query, error)) == STEP_ROW) {
        struct build_id id;
        if (!column_id(query, 0, &id, error))
            return false;
        if (!build_ids_hold(ret, earlier, &id) && !vec_push(ret, id))
            return fail_nomem(error);
    }
    return step == STEP_DONE;
}

bool catalog_each_name(struct archive *archive, name_visitor *visitor, void *context,
                       struct error *error)
{
    sqlite3_stmt *query =
        archive_prepare(archive,
                        "SELECT build_id, NULL FROM @symlite_builds UNION ALL"
                        " SELECT build_id, NULL FROM @symlite_layers WHERE rank = 0 UNION ALL"
                        " SELECT build_id, coalesce(path, '') FROM @symlite_paths",
                        error);
    enum step step = STEP_FAILED;
    while (query && (step = archive_step(archive, query, error)) == STEP_ROW) {
        struct build_id id;
        if (!column_id(query, 0, &id, error))
            return false;
        bool is_path = sqlite3_column_type(query, 1) != SQLITE_NULL;
        const char *path = (const char *)sqlite3_column_text(query, 1);
        if ((is_path && !path) || !visitor(context, &id, path))
            return fail_nomem(error);
    }
    return step == STEP_DONE;
}

static bool read_strings(struct archive *archive, const char *sql, const struct build_id *id,
                         strings *ret, struct error *error)
{
    sqlite3_stmt *query = query_by_id(archive, sql, id, error);
    enum step step = STEP_FAILED;
    while (query && (step = archive_step(archive, query, error)) == STEP_ROW) {
        const unsigned char *text = sqlite3_column_text(query, 0);
        if (!text || !strings_add(ret, "%s", text))
            return fail_nomem(error);
    }
    return step == STEP_DONE;
}

bool catalog_paths(struct archive *archive, const struct build_id *id, strings *ret,
                   struct error *error)
{
    return read_strings(archive,
                        "SELECT coalesce(path, '') FROM @symlite_paths WHERE build_id = ?1"
                        " AND instr(path, '" PATH_NOTE_PREFIX
                        "') IS NOT 1 ORDER BY preference, path",
                        id, ret, error);
}

bool catalog_paths_of_kind(struct archive *archive, const struct build_id *id, enum path_kind kind,
                           strings *ret, struct error *error)
{
    static const char *const searches[] = {
        [PATH_BINARY] = "SELECT coalesce(path, '') FROM @symlite_paths"
                        " WHERE build_id = ?1 AND preference >> 32 = 0 ORDER BY preference",
        [PATH_DEBUG_FILE] = "SELECT coalesce(path, '') FROM @symlite_paths"
                            " WHERE build_id = ?1 AND preference >> 32 != 0 ORDER BY preference",
    };
    return read_strings(archive, searches[kind], id, ret, error);
}

bool catalog_labels(struct archive *archive, const struct build_id *id, strings *ret,
                    struct error *error)
{
    return read_strings(
        archive,
        "SELECT coalesce(label, '') FROM @symlite_labels WHERE build_id = ?1 ORDER BY label", id,
        ret, error);
}

bool catalog_path_time(struct archive *archive, const struct build_record *record, const char *path,
                       int64_t *ret, struct error *error)
{
    *ret = record->added;
    if (archive->version < 2)
        return true;
    sqlite3_stmt *query = archive_query(archive, error,
                                        "SELECT added FROM @symlite_paths"
                                        " WHERE build_id = ? AND path = ? AND added < ?",
                                        "bti", build_id_bytes(&record->id), path, *ret);
    enum step step = query ? archive_step(archive, query, error) : STEP_FAILED;
    if (step == STEP_ROW) {
        *ret = sqlite3_column_int64(query, 0);
        sqlite3_reset(query);
    }
    return step != STEP_FAILED;
}

bool catalog_block(struct archive *archive, int64_t block, struct bytes *ret, struct error *error)
{
    struct block_rows rows;
    bool ok = block_rows_read(archive, block, &rows, error);
    *ret = rows.block;
    return ok;
}

void catalog_block_error(const struct archive *archive, struct bytes id, int64_t block,
                         enum fault fault, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    hex_format(id, hex);
    if (fault == FAULT_NOMEM)
        error_set(error, fault, "out of memory");
    else
        error_set(error, FAULT_CORRUPT,
                  "%s: build %s is damaged: block %lld is missing or fails its checksum",
                  archive_name(archive), hex, (long long)block);
}
