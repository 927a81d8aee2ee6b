#include "schema/blocks/code_writer.h"

#include <assert.h>

#include "schema/base/hash.h"

enum {
    /* A lookup decodes one piece, and each costs about six bytes. */
    PIECE_MIN_ROWS = 48,
    PIECE_MAX_ROWS = 112,
    REPEAT_BITS = 27, /* about what a repeat takes */
    REPEAT_HASH_BITS = 12,
    REPEAT_TRIES = 8,
};

struct written_row {
    uint64_t length, offset;
    uint32_t function;
    uint32_t stack, stack_hash; /* where its sites are */
    uint16_t depth;             /* 0 for a gap */
    bool starts_part, starts_piece;

    /* How it is told: the last `pushes` of its sites are written out. */
    uint16_t pops, pushes;
    uint32_t step, hash;
    uint8_t op, class_before;
    bool has_first_function; /* of its piece */

    bool can_be_repeated;
    uint32_t bit;   /* where it was written */
    uint32_t older; /* 1 more than an earlier row with the same hash, or 0 */
};

void code_writer_gap(struct code_writer *writer, uint64_t length)
{
    if (!vec_push(&writer->rows, (struct written_row){length, .starts_part = true}))
        writer->failed = true;
}

void code_writer_part(struct code_writer *writer, uint32_t function, uint64_t offset)
{
    writer->function = function;
    writer->offset = offset;
    writer->starts_part = true;
}

void code_writer_row(struct code_writer *writer, uint64_t length, const uint32_t *sites,
                     uint32_t depth)
{
    assert(depth >= 1 && depth <= INLINE_MAX_DEPTH);
    size_t stack = writer->sites.count;
    if (!vec_reserve(&writer->sites, stack + depth) ||
        !vec_reserve(&writer->rows, writer->rows.count + 1)) {
        writer->failed = true;
        return;
    }
    uint32_t hash = depth;
    for (uint32_t i = 0; i < depth; i++) {
        writer->sites.items[stack + i] = sites[i];
        hash = (hash + sites[i]) * 0x9e3779b1U;
    }
    writer->sites.count += depth;
    writer->rows.items[writer->rows.count++] =
        (struct written_row){length,
                             writer->offset,
                             writer->function,
                             (uint32_t)stack,
                             hash,
                             (uint16_t)depth,
                             .starts_part = writer->starts_part};
    writer->offset += length;
    writer->starts_part = false;
}

/* The cuts depend on what is at them, so those of two builds fall in step again after a change. A
 * function's start is the cheapest. */
static size_t piece_end(const struct code_writer *writer, size_t first)
{
    if (writer->rows.count - first <= PIECE_MAX_ROWS)
        return writer->rows.count;
    size_t best = 0;
    uint64_t lowest = UINT64_MAX;
    for (size_t i = first + PIECE_MIN_ROWS; i <= first + PIECE_MAX_ROWS; i++) {
        const struct written_row *row = &writer->rows.items[i];
        uint64_t hash =
            row->starts_part ? hash_mix(0, row->function) : hash_mix(row->stack_hash, row->length);
        uint64_t cost = row->starts_part ? !row->depth : 2U + row->depth;
        uint64_t rank = cost << 32 | (uint32_t)hash;
        if (rank < lowest) {
            lowest = rank;
            best = i;
        }
    }
    return best;
}

static const uint32_t *stack_of(const struct code_writer *writer, const struct written_row *row)
{
    return writer->sites.items + row->stack;
}

static inline bool same_sites(const uint32_t *a, const uint32_t *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

/* `earlier` rows of its part are in the piece. */
static void describe_stack(const struct code_writer *writer, struct written_row *row,
                           size_t earlier)
{
    const uint32_t *sites = stack_of(writer, row);
    for (size_t back = NEAREST_BACK; back <= MIN(earlier, FURTHEST_BACK); back++) {
        const struct written_row *other = row - back;
        if (other->stack_hash == row->stack_hash && other->depth == row->depth &&
            same_sites(stack_of(writer, other), sites, row->depth)) {
            row->op = (uint8_t)(OP_BACK + back - NEAREST_BACK);
            return;
        }
    }
    const uint32_t *before = stack_of(writer, row - 1);
    uint16_t level = 0;
    while (level + 1 < MIN(row->depth, row[-1].depth) && sites[level] == before[level])
        level++;
    row->pops = (uint16_t)(row[-1].depth - level - 1);
    row->pushes = (uint16_t)(row->depth - level - 1);
    row->step = zigzag(sites[level] - before[level]);
    row->op =
        (uint8_t)(OP_CHANGE + MIN(row->pops, MANY_LEVELS) * 8 + MIN(row->pushes, MANY_LEVELS));
}

static const uint32_t *pushed_by(const struct code_writer *writer, const struct written_row *row)
{
    return row->pushes ? stack_of(writer, row) + row->depth - row->pushes : NULL;
}

static void describe_piece(struct code_writer *writer, size_t first, size_t end)
{
    unsigned class = ROW_GAP;
    bool has_function = false;
    writer->rows.items[first].starts_piece = true;
    for (size_t i = first, part = first; i < end; i++) {
        struct written_row *row = &writer->rows.items[i];
        if (!row->depth) {
            row->op = OP_GAP;
        } else if (row->starts_part || i == first) {
            row->op = row->offset || row->depth > 1 ? OP_PART : OP_PLAIN_PART;
            row->pushes = row->depth;
            row->has_first_function = !has_function;
            has_function = true;
            part = i;
        } else {
            describe_stack(writer, row, i - part);
        }
        uint64_t hash = hash_mix(row->length, (uint64_t)row->step << 8 | row->op);
        const uint32_t *pushed = pushed_by(writer, row);
        for (size_t k = 0; k < row->pushes; k++)
            hash = hash_mix(hash, pushed[k]);
        row->hash = (uint32_t)hash;
        row->class_before = (uint8_t) class;
        class = class_of_op(row->op);
    }
}

static bool is_part(const struct written_row *row)
{
    return row->op == OP_PART || row->op == OP_PLAIN_PART;
}

static bool are_told_alike(const struct code_writer *writer, const struct written_row *a,
                           const struct written_row *b)
{
    return a->hash == b->hash && a->op == b->op && a->length == b->length && a->step == b->step &&
           a->pops == b->pops && a->pushes == b->pushes &&
           (!is_part(a) || a->offset == b->offset) &&
           same_sites(pushed_by(writer, a), pushed_by(writer, b), a->pushes);
}

struct repeat {
    size_t source, rows;
    size_t bits; /* that it saves, by a guess that is the same for any codebook */
};

static struct repeat try_repeat(const struct code_writer *writer, size_t source, size_t at,
                                size_t end)
{
    const struct written_row *from = &writer->rows.items[source], *to = &writer->rows.items[at];
    struct repeat repeat = {.source = source};
    for (; at + repeat.rows < end; repeat.rows++, from++, to++) {
        if (!from->can_be_repeated || (repeat.rows && from->starts_piece) ||
            !are_told_alike(writer, from, to))
            break;
        repeat.bits += (from->op >= OP_CHANGE ? 11U : 7U) + 2U * from->pushes;
    }
    return repeat;
}

static struct repeat find_repeat(const struct code_writer *writer, uint32_t newest, size_t at,
                                 size_t end)
{
    struct repeat best = {.bits = REPEAT_BITS};
    for (int tries = 0; newest && tries < REPEAT_TRIES; tries++) {
        struct repeat repeat = try_repeat(writer, newest - 1, at, end);
        if (repeat.bits > best.bits)
            best = repeat;
        newest = writer->rows.items[newest - 1].older;
    }
    return best;
}

static void put_function(struct code_writer *writer, struct packed_writer *out,
                         const struct written_row *row)
{
    if (row->has_first_function)
        put_number(out, CODE_FUNCTION, row->function);
    else
        put_number(out, CODE_FUNCTION + 1, zigzag(row->function - writer->function));
    writer->function = row->function;
}

static void put_row(struct code_writer *writer, struct packed_writer *out, struct written_row *row)
{
    row->bit = (uint32_t)bits_written(&out->bits);
    row->can_be_repeated = !row->has_first_function;
    unsigned class = class_of_op(row->op);
    const uint32_t *sites = pushed_by(writer, row);
    size_t pushes = row->pushes;
    put_symbol(out, CODE_OP + (unsigned)row->class_before, row->op);
    if (row->op >= OP_CHANGE) {
        if (row->pops >= MANY_LEVELS)
            put_number(out, CODE_MORE, row->pops - (size_t)MANY_LEVELS);
        if (pushes >= MANY_LEVELS)
            put_number(out, CODE_MORE, pushes - MANY_LEVELS);
        put_number(out, CODE_STEP + class - ROW_STEP, row->step);
    } else if (is_part(row) && sites) {
        put_function(writer, out, row);
        pushes--;
        if (row->op == OP_PART) {
            put_number(out, CODE_OFFSET, row->offset);
            put_number(out, CODE_MORE, pushes);
        }
        put_number(out, CODE_SITE, *sites++);
    }
    while (sites && pushes--)
        put_number(out, site_code(pushes), *sites++);
    put_number(out, CODE_LENGTH + class, row->length);
}

static void put_repeat(struct code_writer *writer, struct packed_writer *out, size_t at,
                       struct repeat repeat)
{
    const struct written_row *row = &writer->rows.items[at];
    const struct written_row *source = &writer->rows.items[repeat.source];
    size_t distance = bits_written(&out->bits) - source->bit;
    put_symbol(out, CODE_OP + (unsigned)row->class_before, OP_REPEAT);
    put_number(out, CODE_REPEAT_ROWS, repeat.rows);
    put_number(out, CODE_REPEAT_BITS, distance);
    put_symbol(out, CODE_REPEAT_CLASS, row->class_before ^ source->class_before);
    for (size_t i = 0; i < repeat.rows; i++)
        if (is_part(&row[i]))
            put_function(writer, out, &row[i]);
}

static void put_piece(struct code_writer *writer, struct packed_writer *out, uint32_t *newest,
                      size_t first, size_t end)
{
    struct written_row *rows = writer->rows.items;
    for (size_t i = first; i < end;) {
        uint32_t pair = rows[i].hash + (i + 1 < end ? rows[i + 1].hash * 31 : 0);
        uint32_t *slot = &newest[pair >> (32 - REPEAT_HASH_BITS)];
        struct repeat repeat = find_repeat(writer, *slot, i, end);
        if (repeat.rows) {
            put_repeat(writer, out, i, repeat);
            i += repeat.rows;
            continue;
        }
        put_row(writer, out, &rows[i]);
        rows[i].older = *slot;
        *slot = (uint32_t)++i;
    }
    uint64_t extent = 0;
    for (size_t i = first; i < end; i++)
        extent += rows[i].length;
    packed_writer_end_piece(out, extent);
}

enum fault code_writer_finish(struct code_writer *writer, struct packed_writer *out,
                              struct buffer *ret)
{
    uint32_t newest[1 << REPEAT_HASH_BITS] = {0};
    for (size_t first = 0, end; first < writer->rows.count && !writer->failed; first = end) {
        end = piece_end(writer, first);
        describe_piece(writer, first, end);
        put_piece(writer, out, newest, first, end);
    }
    out->failed |= writer->failed;
    writer->rows.count = writer->sites.count = 0;
    writer->failed = false;
    return packed_writer_finish(out, NULL, ret);
}

void code_writer_clear(struct code_writer *writer)
{
    free(writer->rows.items);
    free(writer->sites.items);
}
