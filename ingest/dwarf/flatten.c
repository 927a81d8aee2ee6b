/* Lays a unit's scopes over its line table. A function is only ever given lines of its own unit,
 * and of the one sequence that fits it, whatever else the linker left at its address. */
#include "ingest/dwarf/liveness.h"
#include "ingest/dwarf/naming.h"
#include "schema/base/hash.h"

enum { MAX_COMPARED_ROWS = 64, MISFIT = 1 << 20 };

static bool spend(struct worker *worker, uint64_t steps)
{
    if (steps > worker->unit.budget)
        return worker_fail(worker, FAULT_INVALID, "the overlap of its functions or lines");
    worker->unit.budget -= steps;
    return true;
}

/* Name a scope and those around it, and record the calls between them. */
static bool realize(struct worker *worker, uint32_t index)
{
    struct scope *scope = &worker->scopes.items[index];
    if (scope->identity.function)
        return true;
    const struct scope *parent = &worker->scopes.items[scope->parent];
    struct site site = scope->call_site;
    if (!realize(worker, scope->parent) || !origin_identify(worker, scope->die, &scope->identity) ||
        !origin_file(worker, worker->unit.lines, site.file, &site.file))
        return false;
    site.callee = scope->identity.function;
    uint32_t number;
    return (fragment_add_site(worker->fragment, parent->identity.function, site, &number) &&
            fragment_add_call(worker->fragment, parent->call, number, &scope->call)) ||
           fail_nomem(&worker->error);
}

static bool site_of_row(struct worker *worker, const struct line_row *row, struct site *ret)
{
    *ret = (struct site){.callee = NO_CALLEE};
    if (!row)
        return true;
    *ret = (struct site){0, row->line, row->column, row->discriminator, NO_CALLEE};
    return origin_file(worker, worker->unit.lines, row->file, &ret->file);
}

/* A function's lines are in the file where it is declared, and follow the declaration closely.
 * -gmlt declares nothing, but there they lie around the function's first inlined call. */
static uint32_t row_misfit(const struct worker *worker, uint32_t scope, const struct line_row *row,
                           struct site site)
{
    const struct identity *function = &worker->scopes.items[scope].identity;
    if (function->decl_line) {
        bool fits = site.file == function->decl_file && site.line >= function->decl_line;
        return fits ? MIN(site.line - function->decl_line, MISFIT) : MISFIT;
    }
    if (scope + 1 == worker->scopes.count || worker->scopes.items[scope + 1].parent != scope)
        return 0;
    struct site call = worker->scopes.items[scope + 1].call_site;
    uint32_t distance = MAX(call.line, row->line) - MIN(call.line, row->line);
    return call.file == row->file ? MIN(distance, MISFIT) : MISFIT;
}

/* How badly a sequence fits the function from `start` on. */
static bool measure_misfit(struct worker *worker, const struct sequence *sequence, uint64_t start,
                           uint64_t end, uint64_t *ret)
{
    const struct line_row *rows = sequence_rows(&worker->lines, sequence);
    size_t first = sequence_find(&worker->lines, sequence, start), count = 0;
    uint64_t sum = 0;
    for (size_t i = first;
         i < sequence->row_count && rows[i].address < end && count < MAX_COMPARED_ROWS; i++) {
        const struct span *span = spans_find(&worker->painted, MAX(rows[i].address, start));
        struct site site;
        if (!rows[i].line || !span)
            continue;
        if (!realize(worker, span->owner) || !site_of_row(worker, &rows[i], &site))
            return false;
        sum += row_misfit(worker, span->owner, &rows[i], site);
        count++;
    }
    uint64_t flaws = (uint64_t)(rows[first].address != start) + (sequence->end < end) +
                     (start && sequence->is_doubtful);
    *ret = (flaws * 2 * MISFIT * MAX_COMPARED_ROWS) +
           (count ? sum * MAX_COMPARED_ROWS / count : MISFIT);
    return spend(worker, count);
}

/* The sequence for `start`, or NULL; and where, up to `end`, that choice stops holding. */
static bool choose_sequence(struct worker *worker, uint64_t start, uint64_t *end,
                            const struct sequence **ret)
{
    const struct sequence *sequences = worker->lines.sequences.items, *best = NULL;
    size_t next = vec_count_up_to(&worker->lines.sequences, start);
    uint64_t least = UINT64_MAX, misfit;
    for (size_t i = next; i-- && sequences[i].reach > start;) {
        if (!spend(worker, 1))
            return false;
        if (sequences[i].end <= start)
            continue;
        if (!best) {
            best = &sequences[i];
            continue;
        }
        if ((least == UINT64_MAX && !measure_misfit(worker, best, start, *end, &least)) ||
            !measure_misfit(worker, &sequences[i], start, *end, &misfit))
            return false;
        if (misfit <= least) {
            best = &sequences[i];
            least = misfit;
        }
    }
    if (best)
        *end = MIN(*end, best->end);
    else if (next < worker->lines.sequences.count)
        *end = MIN(*end, sequences[next].start);
    *ret = best;
    return true;
}

/* Emit [at, end), for which `sequence`, or none, gives the lines. */
static bool emit_rows(struct worker *worker, uint64_t at, uint64_t end,
                      const struct sequence *sequence)
{
    const struct line_row *row = NULL, *last = NULL;
    if (sequence) {
        last = sequence_rows(&worker->lines, sequence) + sequence->row_count - 1;
        row = sequence_rows(&worker->lines, sequence) + sequence_find(&worker->lines, sequence, at);
    }
    /* gcc starts no row for a cold part that opens with a landing pad, so the last line of the
     * function before runs on. An assembler macro's row does hold for all that it makes. */
    const struct line_row *foreign =
        row && !is_assembly(&worker->unit) && !spans_find(&worker->painted, row->address) ? row
                                                                                          : NULL;
    for (const struct span *span = spans_find(&worker->painted, at); at < end;) {
        struct site site;
        if (!realize(worker, span->owner) ||
            !site_of_row(worker, row == foreign ? NULL : row, &site) || !spend(worker, 1))
            return false;
        const struct scope *scope = &worker->scopes.items[span->owner];
        if (!fragment_add_row(worker->fragment, at, scope->call, scope->identity.function, site))
            return fail_nomem(&worker->error);
        uint64_t row_end = row == last ? end : row[1].address;
        at = MIN(row_end, span->end);
        if (at == row_end && row != last)
            row++;
        span += at == span->end;
    }
    return true;
}

static bool measure_part(struct worker *worker, const struct span *part, uint32_t *ret)
{
    const struct sequence *sequence;
    uint64_t end = part->end, misfit = UINT32_MAX;
    if (!choose_sequence(worker, part->start, &end, &sequence) ||
        (sequence && !measure_misfit(worker, sequence, part->start, end, &misfit)))
        return false;
    *ret = (uint32_t)MIN(misfit, UINT32_MAX);
    return true;
}

static bool emit_part(struct worker *worker, const struct span *part, uint32_t function)
{
    bool confirmed = part_is_confirmed(&worker->model->symbols, part);
    struct piece piece = {part->start, part->end,
                          part->start, worker->unit.number << 32 | part->owner,
                          function,    .rank = confirmed ? PIECE_DWARF_CONFIRMED : PIECE_DWARF};
    if (worker->model->is_rewritten && !measure_part(worker, part, &piece.misfit))
        return false;
    if (!fragment_add_piece(worker->fragment, piece))
        return fail_nomem(&worker->error);
    for (uint64_t at = part->start, end; at < part->end; at = end) {
        const struct sequence *sequence;
        end = part->end;
        if (!choose_sequence(worker, at, &end, &sequence) || !emit_rows(worker, at, end, sequence))
            return false;
    }
    return true;
}

static bool is_same_part(const uint32_t *position, const struct worker *worker,
                         const struct span *part)
{
    const struct span *earlier = &worker->parts.items[*position];
    return earlier->start == part->start && earlier->end == part->end;
}

/* Add to the unit's live parts. Of many that were folded into one, only the first is kept, unless
 * the lines may be another's. */
static bool add_part(struct worker *worker, const struct span *part)
{
    if (worker->model->is_rewritten)
        return vec_push(&worker->parts, *part) || fail_nomem(&worker->error);
    hash_index *index = &worker->part_index;
    uint64_t hash = hash_mix(0, part->start);
    const uint32_t *entry = hash_table_find(index, hash, is_same_part, worker, part);
    if (!entry) {
        if (!vec_push(&worker->parts, *part))
            return fail_nomem(&worker->error);
        entry = hash_table_add(index, hash, (uint32_t)worker->parts.count - 1);
        if (!entry)
            return fail_nomem(&worker->error);
    }
    return spend(worker, hash_table_distance(index, entry));
}

/* Each folded function leaves a sequence of its own. */
static size_t count_copies(const struct line_table *table, uint64_t entry)
{
    size_t end = vec_count_up_to(&table->sequences, entry);
    const struct sequence *last = end ? &table->sequences.items[end - 1] : NULL;
    if (!last || last->is_doubtful || last->end <= entry)
        return 0;
    return end - vec_count_up_to(&table->sequences, last->start - 1);
}

static bool flatten_root(struct worker *worker, const struct root *root)
{
    struct span *ranges = worker->ranges.items + root->first_range;
    struct scope *scope = &worker->scopes.items[root->scope];
    struct description function;
    if (!origin_describe(worker, scope->die, &function))
        return false;
    size_t first = worker->parts.count;
    for (uint32_t i = 0; i < root->own_count; i++)
        if (part_is_live(worker, &ranges[i], &function) && !add_part(worker, &ranges[i]))
            return false;
    if (worker->parts.count == first)
        return true;

    uint64_t entry = worker->parts.items[first].start;
    const char *name = function_name_at(&worker->model->symbols, entry,
                                        count_copies(&worker->lines, entry), &function);
    if (!origin_register(worker, name, &function, &scope->identity))
        return false;
    /* Scopes are numbered in the order of their DIEs, so an inner one is painted over its parent.
     */
    if (!spans_paint(ranges, root->count, &worker->painted))
        return fail_nomem(&worker->error);
    for (size_t i = first; i < worker->parts.count; i++)
        if (!emit_part(worker, &worker->parts.items[i], scope->identity.function))
            return false;
    return true;
}

/* `painted` now maps the unit's functions. */
static bool keep_loose_lines(struct worker *worker, const struct sequence *sequence)
{
    const struct line_row *rows = sequence_rows(&worker->lines, sequence);
    const spans *functions = &worker->painted;
    size_t next = spans_from(functions, sequence->start);
    for (size_t i = 0; i < sequence->row_count; i++) {
        struct loose_line line = {rows[i].address,
                                  i + 1 < sequence->row_count ? rows[i + 1].address : sequence->end,
                                  worker->unit.number << 32 | sequence->first_row,
                                  .from_assembler = is_assembly(&worker->unit)};
        if (next < functions->count && functions->items[next].end <= line.start)
            next = spans_from(functions, line.start);
        const struct span *function = next < functions->count ? &functions->items[next] : NULL;
        if (function && function->start <= line.start) {
            i = MAX(i, sequence_find(&worker->lines, sequence, function->end - 1));
            continue;
        }
        const struct span *code = spans_find(&worker->model->code, line.start);
        if (!code)
            continue;
        line.end = MIN(MIN(line.end, code->end), function ? function->start : UINT64_MAX);
        if (!site_of_row(worker, &rows[i], &line.site))
            return false;
        if (!vec_push(&worker->fragment->loose_lines, line))
            return fail_nomem(&worker->error);
    }
    return true;
}

bool unit_flatten(struct worker *worker)
{
    worker->parts.count = 0;
    hash_table_clear(&worker->part_index);
    for (size_t i = 0; i < worker->roots.count; i++)
        if (!flatten_root(worker, &worker->roots.items[i]))
            return false;

    if (!spans_paint(worker->parts.items, worker->parts.count, &worker->painted))
        return fail_nomem(&worker->error);
    for (size_t i = 0; i < worker->lines.sequences.count; i++) {
        const struct sequence *sequence = &worker->lines.sequences.items[i];
        if (sequence_is_live(worker, sequence) && !keep_loose_lines(worker, sequence))
            return false;
    }
    return true;
}
