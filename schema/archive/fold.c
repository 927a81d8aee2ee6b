#include "schema/archive/fold.h"

#include "schema/archive/block_rows.h"
#include "schema/archive/share.h"
#include "schema/blocks/packed_block.h"

struct dependent {
    int64_t id, new_base;
    struct buffer new_data;
};

struct folding {
    struct archive *archive;
    VEC(struct dependent) dependents; /* the oldest first */
    enum difference_kind kind;
    int64_t new_base;
    struct buffer new_base_block;
    int64_t saving;
    bool is_damaged;
    struct differ differ;
};

static bool list_dependents(struct folding *work, int64_t id, struct error *error)
{
    sqlite3_stmt *query =
        archive_query(work->archive, error,
                      "SELECT id, data FROM symlite_blocks WHERE base = ? ORDER BY id", "i", id);
    if (!query)
        return false;
    enum step step;
    while ((step = archive_step(work->archive, query, error)) == STEP_ROW) {
        struct bytes data;
        if (!column_bytes(query, 1, &data) ||
            !vec_push(&work->dependents, (struct dependent){.id = sqlite3_column_int64(query, 0)}))
            return fail_nomem(error);
        work->saving += (int64_t)data.size;
        work->kind = data.size && data.data[0] ? DIFFERENCE_OF_FRAMES : DIFFERENCE_OF_BITS;
    }
    return step == STEP_DONE;
}

static bool note_fault(struct folding *work, enum fault fault, struct error *error)
{
    work->is_damaged |= fault != FAULT_NONE;
    return fault != FAULT_NOMEM || fail_nomem(error);
}

static enum fault make_whole(struct folding *work, struct bytes block, struct buffer *ret)
{
    if (work->kind == DIFFERENCE_OF_FRAMES)
        return frame_tighten(&work->differ, block, ret);
    if (!packed_block_is_sound(block))
        return FAULT_CORRUPT;
    buffer_reset(ret);
    put_bytes(ret, block.data, block.size);
    return ret->failed ? FAULT_NOMEM : FAULT_NONE;
}

static enum fault rebase(struct folding *work, struct bytes block, struct dependent *dependent)
{
    if (dependent->id == work->new_base)
        return make_whole(work, block, &dependent->new_data);
    struct bytes base = buffer_bytes(&work->new_base_block);
    enum fault fault =
        difference_make(&work->differ, work->kind, base, block, &dependent->new_data);
    if (fault)
        return fault;
    if (!difference_is_small(dependent->new_data.size, base.size))
        return make_whole(work, block, &dependent->new_data);
    dependent->new_base = work->new_base;
    return FAULT_NONE;
}

static bool plan_rows(struct folding *work, struct error *error)
{
    struct block_rows rows;
    if (!block_rows_read(work->archive, work->new_base, &rows, error) ||
        !note_fault(work, make_whole(work, rows.block, &work->new_base_block), error))
        return false;
    for (size_t i = 0; i < work->dependents.count && !work->is_damaged; i++) {
        struct dependent *dependent = &work->dependents.items[i];
        if (!block_rows_read(work->archive, dependent->id, &rows, error) ||
            !note_fault(work, rebase(work, rows.block, dependent), error))
            return false;
        work->saving -= (int64_t)dependent->new_data.size;
    }
    return true;
}

static bool fold(struct folding *work, int64_t id, row_ids *touched, struct error *error)
{
    if (!list_dependents(work, id, error))
        return false;
    if (!work->dependents.count)
        return true;
    /* The one in the middle is nearest to the others, and outlasts half of them. */
    if (!work->new_base)
        work->new_base = work->dependents.items[work->dependents.count / 2].id;
    if (!plan_rows(work, error))
        return error->fault == FAULT_CORRUPT;
    if (work->is_damaged || work->saving < 0)
        return true;
    if (!archive_run(work->archive, error, "DELETE FROM symlite_blocks WHERE id = ?", "i", id))
        return false;
    for (size_t i = 0; i < work->dependents.count; i++) {
        const struct dependent *dependent = &work->dependents.items[i];
        if (!archive_run(work->archive, error,
                         "UPDATE symlite_blocks SET data = ?, base = nullif(?, 0) WHERE id = ?",
                         "bii", buffer_bytes(&dependent->new_data), dependent->new_base,
                         dependent->id))
            return false;
        if (!vec_push(touched, dependent->id))
            return fail_nomem(error);
    }
    return vec_push(touched, work->new_base) || fail_nomem(error);
}

bool fold_row(struct archive *archive, int64_t id, int64_t base, int64_t size, row_ids *touched,
              struct error *error)
{
    struct folding work = {archive, .new_base = base, .saving = size};
    bool ok = fold(&work, id, touched, error);
    free(work.new_base_block.data);
    for (size_t i = 0; i < work.dependents.count; i++)
        free(work.dependents.items[i].new_data.data);
    free(work.dependents.items);
    differ_clear(&work.differ);
    return ok;
}
