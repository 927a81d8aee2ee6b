#include "ingest/model/overlaps.h"

#include "schema/base/sort.h"

#define NO_LINE ((struct site){.callee = NO_CALLEE})

struct loose_map {
    VEC(struct loose_line) lines; /* the winners last */
    spans map;
    VEC(uint64_t) contested; /* addresses at which two sequences start different lines */
};

/* Winners last: the higher rank, then the inner of two nested pieces, then the one that its lines
 * fit best, then the first in the file, which of duplicate COMDAT copies is the one that the linker
 * kept. */
static inline bool piece_before(const struct piece *a, const struct piece *b)
{
    if (a->rank != b->rank)
        return a->rank < b->rank;
    if (a->start != b->start)
        return a->start < b->start;
    if (a->end != b->end)
        return a->end > b->end;
    return a->misfit != b->misfit ? a->misfit > b->misfit : a->order > b->order;
}

DEFINE_SORT(sort_pieces, struct piece, piece_before)

/* Move the fragments' pieces into `code_map`, and paint all that it has. */
static bool take_pieces(struct model *model, struct code_map *code_map)
{
    for (unsigned i = 0; i < model->job->threads; i++) {
        struct fragment *fragment = &model->fragments[i];
        for (size_t k = 0; k < fragment->pieces.count; k++) {
            fragment->pieces.items[k].fragment = (uint16_t)i;
            if (!vec_push(&code_map->pieces, fragment->pieces.items[k]))
                return false;
        }
        fragment->pieces.count = 0;
    }
    const struct piece *pieces = code_map->pieces.items;
    size_t count = code_map->pieces.count;
    sort_pieces(code_map->pieces.items, count);
    struct span *input = array_create(count, sizeof(*input));
    for (uint32_t i = 0; input && i < count; i++)
        input[i] = (struct span){pieces[i].start, pieces[i].end, i};
    bool ok = input && spans_paint(input, count, &code_map->spans);
    free(input);
    return ok;
}

static inline bool starts_before(const struct loose_line *a, const struct loose_line *b)
{
    return a->start != b->start ? a->start < b->start : a->order < b->order;
}

static inline bool loses_to(const struct loose_line *a, const struct loose_line *b)
{
    return a->order != b->order ? a->order > b->order : a->start < b->start;
}

DEFINE_SORT(sort_by_start, struct loose_line, starts_before)
DEFINE_SORT(sort_by_precedence, struct loose_line, loses_to)

static bool map_loose_lines(const struct model *model, struct loose_map *ret)
{
    for (unsigned i = 0; i < model->job->threads; i++)
        for (size_t k = 0; k < model->fragments[i].loose_lines.count; k++)
            if (!vec_push(&ret->lines, model->fragments[i].loose_lines.items[k]))
                return false;
    struct loose_line *lines = ret->lines.items;
    size_t count = ret->lines.count;
    sort_by_start(lines, count);
    for (size_t i = 1; i < count; i++)
        if (lines[i].start == lines[i - 1].start && lines[i].site.line != lines[i - 1].site.line &&
            !vec_push(&ret->contested, lines[i].start))
            return false;

    sort_by_precedence(lines, count);
    struct span *input = array_create(count, sizeof(*input));
    for (uint32_t i = 0; input && i < count; i++)
        input[i] = (struct span){lines[i].start, lines[i].end, i};
    bool ok = input && spans_paint(input, count, &ret->map);
    free(input);
    return ok;
}

/* Functions that the linker folded leave several names and several sequences at one address, and
 * without DIEs nothing says which belong together. */
static bool is_contested(const struct loose_map *loose, uint64_t start, uint64_t end)
{
    size_t count = vec_count_up_to(&loose->contested, end - 1);
    return count && loose->contested.items[count - 1] >= start;
}

static bool add_symbol_piece(struct fragment *fragment, const struct loose_map *loose,
                             const struct span *span, const struct symbol *symbol)
{
    struct piece piece = {span->start, span->end, symbol->address, .function = symbol->function,
                          .rank = PIECE_SYMBOL};
    if (!fragment_add_piece(fragment, piece))
        return false;
    uint64_t at = span->start;
    size_t i = is_contested(loose, at, span->end) ? loose->map.count : spans_from(&loose->map, at);
    for (; i < loose->map.count && loose->map.items[i].start < span->end; i++) {
        const struct span *held = &loose->map.items[i];
        const struct loose_line *line = &loose->lines.items[held->owner];
        if (line->start < symbol->address && !line->from_assembler)
            continue;
        if (held->start > at && !fragment_add_row(fragment, at, 0, piece.function, NO_LINE))
            return false;
        if (!fragment_add_row(fragment, MAX(at, held->start), 0, piece.function, line->site))
            return false;
        at = held->end;
    }
    return at >= span->end || fragment_add_row(fragment, at, 0, piece.function, NO_LINE);
}

/* A line that starts where there is no symbol holds up to the next one. */
static bool add_nameless_pieces(struct model *model, const struct loose_map *loose)
{
    const spans *named = &model->symbols.map;
    uint32_t function = 0;
    for (size_t i = 0; i < loose->map.count; i++) {
        const struct loose_line *line = &loose->lines.items[loose->map.items[i].owner];
        struct piece piece = {loose->map.items[i].start, loose->map.items[i].end, .order = i};
        size_t next = spans_from(named, line->start);
        if (next < named->count)
            piece.end = MIN(piece.end, named->items[next].start);
        if (piece.end <= piece.start || is_contested(loose, piece.start, piece.end))
            continue;
        if (!function && !(function = names_add(&model->functions, bytes_of_string(""), 0, 0)))
            return false;
        piece.entry = piece.start;
        piece.function = function;
        if (!fragment_add_piece(model->fragments, piece) ||
            !fragment_add_row(model->fragments, piece.start, 0, function, line->site))
            return false;
    }
    return true;
}

/* One for each symbol, with line 0 if it has none. */
static struct declaration *gather_declarations(const struct model *model)
{
    struct declaration *all = array_create(model->symbols.list.count, sizeof(*all));
    for (unsigned i = 0; all && i < model->job->threads; i++) {
        for (size_t k = 0; k < model->fragments[i].declarations.count; k++) {
            const struct declaration *found = &model->fragments[i].declarations.items[k];
            if (!all[found->symbol].line || found->order < all[found->symbol].order)
                all[found->symbol] = *found;
        }
    }
    return all;
}

/* A symbol shares the entry of the function at its address if that has its name, and its
 * declaration if it is a variant of that name. */
static uint32_t name_symbol(struct model *model, const struct code_map *code_map,
                            const struct symbol *symbol, struct declaration declared)
{
    const struct span *span = spans_find(&code_map->spans, symbol->address);
    uint32_t id = span ? code_map->pieces.items[span->owner].function : 0;
    const struct name *function = id ? names_get(&model->functions, id) : NULL;
    if (function && !strcmp(function->text, symbol->name))
        return id;
    if (function && symbol->kind == SYMBOL_FUNCTION &&
        is_same_function(function->text, symbol->name))
        declared = (struct declaration){.file = function->file, .line = function->line};
    return names_add(&model->functions, bytes_of_string(symbol->name), declared.file,
                     declared.line);
}

static bool name_symbols(struct model *model, const struct code_map *code_map)
{
    struct declaration *declarations = gather_declarations(model);
    bool ok = declarations;
    for (size_t i = 0; ok && i < model->symbols.list.count; i++) {
        struct symbol *symbol = &model->symbols.list.items[i];
        ok = (symbol->function = name_symbol(model, code_map, symbol, declarations[i]));
    }
    free(declarations);
    return ok;
}

static bool add_symbol_pieces(struct model *model, const struct code_map *code_map,
                              const struct loose_map *loose)
{
    for (size_t i = 0; i < model->symbols.map.count; i++) {
        const struct span *span = &model->symbols.map.items[i];
        const struct span *known = spans_find(&code_map->spans, span->start);
        if ((!known || known->end < span->end) &&
            !add_symbol_piece(model->fragments, loose, span,
                              &model->symbols.list.items[span->owner]))
            return false;
    }
    return true;
}

bool resolve_overlaps(struct model *model, struct code_map *ret)
{
    struct loose_map loose = {0};
    bool ok = take_pieces(model, ret) && name_symbols(model, ret) &&
              map_loose_lines(model, &loose) && add_symbol_pieces(model, ret, &loose) &&
              add_nameless_pieces(model, &loose) && take_pieces(model, ret);
    free(loose.lines.items);
    free(loose.map.items);
    free(loose.contested.items);
    return ok;
}

void code_map_clear(struct code_map *code_map)
{
    free(code_map->pieces.items);
    free(code_map->spans.items);
}
