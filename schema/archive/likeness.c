#include "schema/archive/likeness.h"

#include "schema/archive/layer_reader.h"
#include "schema/base/hash.h"

/* Only the newest few layers with a hash count, so a search costs the same in any archive. */
enum { NEWEST = 4, LEAST_IN_COMMON = 3 };

#define EMPTY_BIN UINT32_MAX

struct candidate {
    int64_t first_block;
    unsigned in_common;
};

struct candidates {
    struct candidate items[NEWEST * LIKENESS_SIZE];
    size_t count;
};

static int64_t key_of(const uint32_t likeness[LIKENESS_SIZE], unsigned bin)
{
    return (int64_t)bin << 32 | likeness[bin];
}

static bool count_hash(struct archive *archive, int64_t key, struct candidates *candidates,
                       struct error *error)
{
    sqlite3_stmt *query = archive_query(
        archive, error,
        "SELECT first_block FROM @symlite_likeness WHERE hash = ? ORDER BY 1 DESC LIMIT ?", "ii",
        key, (int64_t)NEWEST);
    if (!query)
        return false;
    enum step step;
    while ((step = archive_step(archive, query, error)) == STEP_ROW) {
        int64_t first_block = sqlite3_column_int64(query, 0);
        size_t i = 0;
        while (i < candidates->count && candidates->items[i].first_block != first_block)
            i++;
        if (i == candidates->count)
            candidates->items[candidates->count++] = (struct candidate){first_block, 0};
        candidates->items[i].in_common++;
    }
    return step == STEP_DONE;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return COMPARE(b->in_common, a->in_common) ?: COMPARE(b->first_block, a->first_block);
}

/* Leaves `ret` alone if there is no such layer. */
static bool read_layer(struct archive *archive, int64_t first_block, struct build_id *ret_id,
                       struct layer_record *ret, struct error *error)
{
    sqlite3_stmt *query =
        archive_query(archive, error, "SELECT build_id FROM @symlite_layers WHERE first_block = ?",
                      "i", first_block);
    enum step step = query ? archive_step(archive, query, error) : STEP_FAILED;
    if (step != STEP_ROW)
        return step == STEP_DONE;
    struct bytes id, directory;
    if (!column_bytes(query, 0, &id))
        return fail_nomem(error);
    build_id_set(ret_id, id);
    sqlite3_reset(query);
    struct build_record record;
    if (!catalog_read(archive, ret_id, &record, error) ||
        !catalog_block(archive, first_block, &directory, error))
        return false;
    int64_t digest = (int64_t)hash64(directory.data, directory.size, 0);
    for (size_t i = 0; i < record.layer_count; i++)
        if (record.layers[i].first_block == first_block && record.layers[i].digest == digest)
            *ret = record.layers[i];
    return true;
}

bool likeness_find(struct archive *archive, const uint32_t likeness[LIKENESS_SIZE],
                   struct build_id *ret_id, struct layer_record *ret, struct error *error)
{
    *ret = (struct layer_record){0};
    if (!archive_can_share(archive))
        return true;
    struct candidates candidates = {0};
    for (unsigned bin = 0; bin < LIKENESS_SIZE; bin++)
        if (likeness[bin] != EMPTY_BIN &&
            !count_hash(archive, key_of(likeness, bin), &candidates, error))
            return error->fault == FAULT_CORRUPT;
    qsort(candidates.items, candidates.count, sizeof(*candidates.items), compare_candidates);
    for (size_t i = 0; i < candidates.count && !ret->blocks; i++) {
        if (candidates.items[i].in_common < LEAST_IN_COMMON)
            break;
        if (!read_layer(archive, candidates.items[i].first_block, ret_id, ret, error) &&
            error->fault != FAULT_CORRUPT)
            return false;
    }
    return true;
}

static bool run_for_hashes(struct archive *archive, const char *sql,
                           const uint32_t likeness[LIKENESS_SIZE], int64_t first_block,
                           struct error *error)
{
    for (unsigned bin = 0; bin < LIKENESS_SIZE; bin++)
        if (likeness[bin] != EMPTY_BIN &&
            !archive_run(archive, error, sql, "ii", key_of(likeness, bin), first_block))
            return false;
    return true;
}

bool likeness_add(struct archive *archive, const uint32_t likeness[LIKENESS_SIZE],
                  int64_t first_block, struct error *error)
{
    return run_for_hashes(archive, "REPLACE INTO symlite_likeness VALUES(?, ?)", likeness,
                          first_block, error);
}

bool likeness_remove(struct archive *archive, const struct build_id *id,
                     const struct layer_record *layer, struct error *error)
{
    struct layer_reader reader;
    bool ok = layer_reader_open(archive, id, layer, NULL, &reader, error);
    if (ok && reader.directory->has_likeness)
        ok = run_for_hashes(archive,
                            "DELETE FROM symlite_likeness WHERE hash = ? AND first_block = ?",
                            reader.directory->likeness, layer->first_block, error);
    layer_reader_close(&reader);
    if (ok || error->fault != FAULT_CORRUPT)
        return ok;
    /* Without its directory, the whole table is searched. */
    return archive_run(archive, error, "DELETE FROM symlite_likeness WHERE first_block = ?", "i",
                       layer->first_block);
}
