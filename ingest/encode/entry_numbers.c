#include "ingest/encode/entry_numbers.h"

#include "schema/blocks/entry_writer.h"

/* A new block has room to grow. */
enum { FILL_MIN = 104, FILL_MAX = 118 };

#define NO_NUMBER UINT32_MAX

struct numberer {
    struct entry_list entries;
    const struct entry_blocks *files;
    struct entry_blocks *blocks;
    size_t next;     /* the first entry that the base has not passed */
    uint32_t unused; /* no block before this one is empty */
};

/* Files are sorted alike in both builds, and entries of one name by their files. */
static int compare_to_base(const struct numberer *work, const struct function *entry,
                           const struct function *old)
{
    int order = bytes_compare(function_name(entry), function_name(old));
    if (order || !old->decl_file || !work->files)
        return order ?: entry->decl_file != 0;
    uint32_t file = old->decl_file - 1;
    uint32_t rank = file < work->files->base_rank_count ? work->files->base_ranks[file] : 0;
    return rank ? COMPARE(entry->decl_file, rank) : 1;
}

/* Gives how the next entry compares. */
static int pass_smaller(struct numberer *work, const struct function *old)
{
    int order = 1;
    while (work->next < work->entries.count &&
           (order = compare_to_base(work, &work->entries.items[work->next], old)) < 0)
        work->next++;
    return order;
}

static void match_block(struct numberer *work, const struct function_block *block)
{
    for (size_t i = 0; i < block->count; i++) {
        if (pass_smaller(work, &block->functions[i]))
            continue;
        uint32_t number = block->functions[i].number;
        work->entries.items[work->next++].number = number;
        work->blocks->base_ranks[number] = (uint32_t)work->next;
    }
}

/* Give each of the base's blocks the entries up to the next one's first name. */
static bool match_base(struct numberer *work, struct layer_reader *base, enum block_kind kind,
                       struct error *error)
{
    struct entry_blocks *blocks = work->blocks;
    uint32_t count = directory_count(base->directory, kind);
    blocks->base_rank_count = directory_numbers(base->directory, kind);
    blocks->base_ranks = array_create(blocks->base_rank_count, sizeof(uint32_t));
    if (!blocks->base_ranks || !vec_reserve(&blocks->ranges, count))
        return fail_nomem(error);
    while (blocks->ranges.count < count)
        blocks->ranges.items[blocks->ranges.count++] = (struct entry_range){SIZE_MAX, 0};
    struct entry_range *last = NULL;
    for (uint32_t nth = 0; nth < count; nth++) {
        uint32_t number = directory_by_name(base->directory, kind, nth);
        const struct function_block *block = layer_reader_block(base, kind, number, error);
        if (!block)
            return false;
        if (!block->count)
            break;
        if (blocks->ranges.items[number].first != SIZE_MAX)
            return layer_reader_damaged(base, error);
        if (last) {
            pass_smaller(work, block->functions);
            last->count = work->next - last->first;
        }
        last = &blocks->ranges.items[number];
        *last = (struct entry_range){work->next, work->entries.count - work->next};
        match_block(work, block);
        layer_reader_release(base, kind, number);
        if (!vec_push(&blocks->by_name, number))
            return fail_nomem(error);
    }
    return true;
}

static void fill_slots(struct numberer *work, uint32_t block, struct entry_range range)
{
    struct function *entries = work->entries.items + range.first;
    bool is_taken[PACKED_SLOTS] = {0};
    for (size_t i = 0; i < range.count; i++) {
        if (entries[i].number >> PACKED_SLOT_BITS != block)
            continue;
        is_taken[entries[i].number % PACKED_SLOTS] = true;
        work->blocks->kept++;
    }
    for (uint32_t i = 0, slot = 0; i < range.count; i++) {
        if (entries[i].number >> PACKED_SLOT_BITS == block)
            continue;
        while (is_taken[slot])
            slot++;
        entries[i].number = block << PACKED_SLOT_BITS | slot++;
    }
    work->blocks->ranges.items[block] = range;
}

/* How many of them go into one block: up to a name that has little in common with the last. */
static size_t block_share(const struct numberer *work, struct entry_range range)
{
    if (range.count <= PACKED_SLOTS)
        return range.count;
    const struct function *entries = work->entries.items + range.first;
    size_t best = 0, least = SIZE_MAX;
    for (size_t i = FILL_MIN; i <= FILL_MAX; i++) {
        size_t shared = entry_shared_prefix(entries, i);
        if (shared <= least) {
            least = shared;
            best = i;
        }
    }
    return best;
}

static bool take_empty_block(struct numberer *work, uint32_t *ret)
{
    struct entry_blocks *blocks = work->blocks;
    while (work->unused < blocks->ranges.count && blocks->ranges.items[work->unused].count)
        work->unused++;
    *ret = work->unused++;
    return *ret < blocks->ranges.count || vec_push(&blocks->ranges, (struct entry_range){0});
}

/* What does not fit `block`, which may be NO_NUMBER, goes to other blocks. */
static bool spread(struct numberer *work, uint32_t block, struct entry_range range)
{
    for (; range.count; block = NO_NUMBER) {
        if (block == NO_NUMBER && !take_empty_block(work, &block))
            return false;
        size_t share = block_share(work, range);
        fill_slots(work, block, (struct entry_range){range.first, share});
        range = (struct entry_range){range.first + share, range.count - share};
        if (!vec_push(&work->blocks->by_name, block))
            return false;
    }
    return true;
}

static bool spread_all(struct numberer *work, const uint32_t *order, size_t count)
{
    struct entry_blocks *blocks = work->blocks;
    if (!count && !spread(work, NO_NUMBER, (struct entry_range){0, work->entries.count}))
        return false;
    /* Which were empty is noted first, since those are taken for what overflows. */
    struct entry_range *ranges = array_create(count, sizeof(*ranges));
    bool ok = ranges;
    for (size_t i = 0; ok && i < count; i++)
        ranges[i] = blocks->ranges.items[order[i]];
    for (size_t i = 0; ok && i < count; i++)
        ok = spread(work, order[i], ranges[i]);
    free(ranges);
    for (uint32_t number = 0; ok && number < blocks->ranges.count; number++) {
        if (blocks->ranges.items[number].count)
            continue;
        blocks->ranges.items[number].first = 0;
        ok = vec_push(&blocks->by_name, number);
    }
    return ok;
}

bool entries_number(struct entry_list entries, enum block_kind kind, struct layer_reader *base,
                    const struct entry_blocks *files, struct entry_blocks *ret, struct error *error)
{
    struct numberer work = {entries, files, .blocks = ret};
    for (size_t i = 0; i < entries.count; i++)
        entries.items[i].number = NO_NUMBER;
    if (base && !match_base(&work, base, kind, error))
        return false;
    uint32_t *order = ret->by_name.items;
    size_t count = ret->by_name.count;
    ret->by_name = (__typeof__(ret->by_name)){0};
    bool ok = spread_all(&work, order, count);
    free(order);
    return ok || fail_nomem(error);
}

void entry_blocks_clear(struct entry_blocks *blocks)
{
    free(blocks->ranges.items);
    free(blocks->by_name.items);
    free(blocks->base_ranks);
    *blocks = (struct entry_blocks){0};
}

bool entry_blocks_fit(const struct entry_blocks *blocks, size_t entry_count)
{
    size_t needed = entry_count / FILL_MIN + 1;
    return blocks->kept >= entry_count / 2 && blocks->ranges.count <= needed + needed / 2 + 2;
}
