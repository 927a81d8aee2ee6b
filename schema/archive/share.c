#include "schema/archive/share.h"

#include "schema/archive/block_rows.h"
#include "schema/archive/layer_reader.h"
#include "schema/archive/likeness.h"
#include "schema/archive/pairing.h"

/* Each difference in a chain is one more row to read. That matters little if a cache can keep the
 * whole layer, and there a commit changes a large share of the blocks. */
enum { SMALL_LAYER_BLOCKS = 400 };

struct sharer {
    struct archive *archive;
    struct directory *directory; /* NULL if it cannot be decoded */
    struct build_id base_id;
    struct layer_reader base;
    struct partners *partners; /* NULL if nothing is shared */
    uint32_t *order;
    struct differ differ;
    struct buffer tight, trial, best;
};

struct new_row {
    struct bytes data;
    int64_t base;
    bool is_chained; /* its base is a difference */
};

static uint32_t codebook_checksum(const struct directory *directory)
{
    return directory->blocks[directory->first[BLOCK_CODEBOOK]].checksum;
}

/* Blocks in other codes have nothing in common. */
static bool find_base(struct sharer *work, struct error *error)
{
    const struct directory *directory = work->directory;
    if (!directory || !directory->has_likeness || !directory_is_packed(directory))
        return true;
    struct layer_record record;
    if (!likeness_find(work->archive, directory->likeness, &work->base_id, &record, error))
        return false;
    if (!record.blocks)
        return true;
    if (!layer_reader_open(work->archive, &work->base_id, &record, NULL, &work->base, error))
        return error->fault == FAULT_CORRUPT;
    const struct directory *base = work->base.directory;
    if (!directory_is_packed(base) || codebook_checksum(base) != codebook_checksum(directory))
        return true;
    work->partners = partners_find(directory, base);
    return work->partners || fail_nomem(error);
}

/* Differences from one row grow as builds drift from it. The mean cost of a version is least if a
 * new whole row is begun once a difference costs more than the versions so far did on average. */
static bool is_worth_it(struct sharer *work, int64_t base, size_t block_size, bool *ret,
                        struct error *error)
{
    sqlite3_stmt *query = archive_query(
        work->archive, error,
        "SELECT count(*), total(size) FROM (SELECT length(data) AS size FROM symlite_blocks"
        " WHERE base = ? ORDER BY id DESC LIMIT 64) WHERE size > 0",
        "i", base);
    if (!query || archive_step(work->archive, query, error) == STEP_FAILED)
        return false;
    double versions = sqlite3_column_double(query, 0) + 1;
    double cost = sqlite3_column_double(query, 1) + (double)block_size;
    sqlite3_reset(query);
    *ret = (double)work->best.size * versions < cost;
    return true;
}

/* `trial` takes the place of `row` if it is smaller: if it is chained, by a good part. */
static bool try_difference(struct sharer *work, enum difference_kind kind, struct bytes base,
                           struct new_row trial, struct new_row *row, struct error *error)
{
    enum fault fault = difference_make(&work->differ, kind, base, trial.data, &work->trial);
    if (fault)
        return fault != FAULT_NOMEM || fail_nomem(error);
    size_t size = work->trial.size;
    if (size + (trial.is_chained ? size / 8 : 0) >= row->data.size ||
        !difference_is_small(size, trial.data.size))
        return true;
    struct buffer spare = work->best;
    work->best = work->trial;
    work->trial = spare;
    *row = (struct new_row){buffer_bytes(&work->best), trial.base, trial.is_chained};
    return true;
}

/* Improve on `row` if the partner allows it. */
static bool try_partner(struct sharer *work, uint32_t partner, enum difference_kind kind,
                        struct bytes block, struct new_row *row, struct error *error)
{
    struct block_rows rows;
    int64_t id = work->base.record.first_block + directory_row(work->base.directory, partner);
    if (!block_rows_read(work->archive, id, &rows, error))
        return error->fault == FAULT_CORRUPT;
    if (!rows.block.size ||
        block_checksum(rows.block) != work->base.directory->blocks[partner].checksum)
        return true;
    if (rows.differences && blocks_are_equal(&work->differ, kind, rows.root_block, block)) {
        *row = (struct new_row){.base = rows.root};
        return true;
    }
    if (blocks_are_equal(&work->differ, kind, rows.block, block)) {
        *row = (struct new_row){.base = rows.holder};
        return true;
    }
    struct new_row direct = {block, rows.root, false}, chained = {block, rows.holder, true};
    if (!try_difference(work, kind, rows.root_block, direct, row, error))
        return false;
    bool may_chain = rows.differences && rows.differences < MOST_DIFFERENCES &&
                     directory_total(work->directory) <= SMALL_LAYER_BLOCKS;
    return !may_chain || try_difference(work, kind, rows.block, chained, row, error);
}

/* `row` comes as a whole one. */
static bool share_block(struct sharer *work, uint32_t index, struct new_row *row,
                        struct error *error)
{
    struct bytes block = row->data;
    enum difference_kind kind =
        block_is_packed(work->directory, index) ? DIFFERENCE_OF_BITS : DIFFERENCE_OF_FRAMES;
    const uint32_t *partners = work->partners[index].indexes;
    for (size_t i = 0; i < COUNT_OF(work->partners->indexes) && row->data.size; i++)
        if (partners[i] != NO_PARTNER && !try_partner(work, partners[i], kind, block, row, error))
            return false;
    if (!row->base || !row->data.size || row->is_chained)
        return true;
    bool is_worth;
    if (!is_worth_it(work, row->base, block.size, &is_worth, error))
        return false;
    if (!is_worth)
        *row = (struct new_row){.data = block};
    return true;
}

/* A block that was read from a difference in another archive may come loose. */
static bool tighten(struct sharer *work, uint32_t index, struct bytes *block, struct error *error)
{
    if (block_is_packed(work->directory, index) || !frame_is_loose(*block))
        return true;
    enum fault fault = frame_tighten(&work->differ, *block, &work->tight);
    if (!fault)
        *block = buffer_bytes(&work->tight);
    return fault != FAULT_NOMEM || fail_nomem(error);
}

/* For each row, which of the layer's blocks it holds. NULL when memory runs out. */
static uint32_t *blocks_by_row(const struct directory *directory, uint32_t count)
{
    uint32_t *blocks = array_create(count, sizeof(*blocks));
    bool is_listed = directory && directory_total(directory) + 1 == count;
    for (uint32_t i = 1; blocks && i < count; i++)
        blocks[is_listed ? directory_row(directory, i - 1) : i] = i;
    return blocks;
}

static bool write_rows(struct sharer *work, struct layer_record *layer, const struct buffer *blocks,
                       int64_t *written, struct error *error)
{
    uint32_t known = work->directory ? work->directory->first[BLOCK_KINDS] : 0;
    work->order = blocks_by_row(work->directory, (uint32_t)layer->blocks);
    if (!work->order)
        return fail_nomem(error);
    layer->bytes = 0;
    for (int64_t nth = 0; nth < layer->blocks; nth++) {
        uint32_t i = work->order[nth];
        struct new_row row = {.data = buffer_bytes(&blocks[i])};
        bool is_known = i && i <= known;
        if (is_known && !tighten(work, i - 1, &row.data, error))
            return false;
        layer->bytes += (int64_t)row.data.size;
        if (is_known && work->partners && !share_block(work, i - 1, &row, error))
            return false;
        *written += (int64_t)row.data.size;
        if (!archive_run(work->archive, error,
                         "INSERT INTO symlite_blocks(id, data, base) VALUES(?, ?, nullif(?, 0))",
                         "ibi", layer->first_block + nth, row.data, row.base))
            return false;
    }
    if (!work->directory || !work->directory->has_likeness)
        return true;
    return likeness_add(work->archive, work->directory->likeness, layer->first_block, error);
}

bool share_write(struct archive *archive, struct layer_record *layer, const struct buffer *blocks,
                 int64_t *written, struct error *error)
{
    struct sharer work = {.archive = archive};
    size_t size;
    enum fault fault = directory_load(&work.differ.block, buffer_bytes(&blocks[0]),
                                      (uint64_t)layer->digest, &work.directory, &size);
    bool ok = fault != FAULT_NOMEM || fail_nomem(error);
    ok = ok && find_base(&work, error) && write_rows(&work, layer, blocks, written, error);
    free(work.directory);
    layer_reader_close(&work.base);
    free(work.partners);
    free(work.order);
    differ_clear(&work.differ);
    free(work.tight.data);
    free(work.trial.data);
    free(work.best.data);
    return ok;
}
