#include "ingest/combine/paired_rows.h"

#include "schema/blocks/code_block.h"

struct row_cursor {
    struct layer_row row;
    uint64_t last; /* the row's last address */
    uint32_t blocks_before;
    struct code_stack stack;
};

static bool resolve_frames(struct row_cursor *cursor, struct error *error)
{
    struct layer_row *row = &cursor->row;
    uint32_t number = cursor->stack.function;
    for (row->depth = 0; row->depth < cursor->stack.depth; row->depth++) {
        const struct function *function = layer_reader_function(row->layer, number, error);
        if (!function)
            return false;
        uint32_t site = cursor->stack.sites[cursor->stack.depth - 1 - row->depth];
        if (site >= function->site_count)
            return layer_reader_damaged(row->layer, error);
        row->frames[row->depth] = (struct row_frame){number, function, &function->sites[site]};
        number = function->sites[site].callee;
    }
    return true;
}

/* Addresses only rise, so a code block is released once it is left. */
static bool seek(struct row_cursor *cursor, uint64_t address, struct error *error)
{
    struct layer_reader *layer = cursor->row.layer;
    const struct directory *directory = layer->directory;
    uint32_t before = (uint32_t)directory_blocks_up_to(directory, BLOCK_CODE, address);
    if (cursor->blocks_before && cursor->blocks_before != before)
        layer_reader_release(layer, BLOCK_CODE, cursor->blocks_before - 1);
    cursor->blocks_before = before;
    cursor->row.depth = 0;
    cursor->last = UINT64_MAX;
    if (before < directory_count(directory, BLOCK_CODE))
        cursor->last = directory->blocks[before].key - 1;
    if (!before)
        return true;

    const struct code_block *block = layer_reader_block(layer, BLOCK_CODE, before - 1, error);
    if (!block)
        return false;
    uint64_t key = directory->blocks[before - 1].key;
    struct code_span span;
    bool is_code =
        code_block_row(block, code_block_seek(block, address - key), &span, &cursor->stack);
    cursor->last = key + MIN(span.last, cursor->last - key);
    if (!is_code)
        return true;
    cursor->row.function_address = key + span.first - cursor->stack.function_offset;
    return resolve_frames(cursor, error);
}

static bool visit(struct row_cursor cursors[2], row_pair_visitor *visitor, void *context,
                  struct error *error)
{
    for (uint64_t address = 0; address < UINT64_MAX;) {
        for (int i = 0; i < 2; i++)
            if ((!address || address > cursors[i].last) && !seek(&cursors[i], address, error))
                return false;
        uint64_t last = MIN(cursors[0].last, cursors[1].last);
        uint64_t end = last + (last < UINT64_MAX);
        const struct layer_row *a = &cursors[0].row, *b = &cursors[1].row;
        if ((a->depth || b->depth) && !visitor(context, address, end, a, b, error))
            return false;
        address = end;
    }
    return true;
}

bool rows_visit_pairs(struct layer_reader *a, struct layer_reader *b, row_pair_visitor *visitor,
                      void *context, struct error *error)
{
    struct row_cursor *cursors = calloc(2, sizeof(*cursors));
    if (!cursors)
        return fail_nomem(error);
    cursors[0].row.layer = a;
    cursors[1].row.layer = b;
    bool ok = visit(cursors, visitor, context, error);
    free(cursors);
    return ok;
}

static bool is_mangled(const struct function *function)
{
    return !strncmp(function->name, "_Z", 2) || !strncmp(function->name, "_R", 2);
}

/* In order of importance. Only a function that DWARF describes has a declaration. */
enum { FRAMES, LINES, NAMES, DECLARATIONS, LINKAGE_NAMES, COLUMNS, MEASURES };

static void measure(const struct layer_row *row, uint32_t ret[MEASURES])
{
    ret[FRAMES] = row->depth;
    for (uint32_t i = 0; i < row->depth; i++) {
        const struct row_frame *frame = &row->frames[i];
        ret[LINES] += frame->site->line > 0;
        ret[NAMES] += frame->function->name_size > 0;
        ret[DECLARATIONS] += frame->function->decl_line > 0;
        ret[LINKAGE_NAMES] += is_mangled(frame->function);
        ret[COLUMNS] += frame->site->column > 0;
    }
}

int row_compare(const struct layer_row *a, const struct layer_row *b)
{
    uint32_t of_a[MEASURES] = {0}, of_b[MEASURES] = {0};
    measure(a, of_a);
    measure(b, of_b);
    for (size_t i = 0; i < MEASURES; i++)
        if (of_a[i] != of_b[i])
            return COMPARE(of_a[i], of_b[i]);
    return 0;
}

static bool known_and_different(uint32_t a, uint32_t b)
{
    return a && b && a != b;
}

static bool functions_conflict(const struct function *a, const struct function *b)
{
    if (!a->decl_line || !b->decl_line)
        return false;
    if (a->decl_line != b->decl_line)
        return true;
    return a->name_size && b->name_size && is_mangled(a) == is_mangled(b) &&
           strcmp(a->name, b->name) != 0;
}

static bool lines_conflict(const struct layer_row *a, uint32_t in_a, const struct layer_row *b,
                           uint32_t in_b, bool *ret, struct error *error)
{
    const struct site *left = a->frames[in_a].site, *right = b->frames[in_b].site;
    struct bytes left_path, right_path;
    if (!layer_reader_file(a->layer, left->file, &left_path, error))
        return false;
    if (!layer_reader_file(b->layer, right->file, &right_path, error))
        return false;
    *ret = known_and_different(left->line, right->line) ||
           known_and_different(left->column, right->column) ||
           (left_path.size && right_path.size && !bytes_equal(left_path, right_path));
    return true;
}

/* A row that lacks its inlined calls has the line of the innermost frame, or of the outermost. */
static bool rows_conflict(const struct layer_row *a, const struct layer_row *b, bool *ret,
                          struct error *error)
{
    if (a->depth != b->depth) {
        if (!lines_conflict(a, 0, b, 0, ret, error))
            return false;
        return !*ret || lines_conflict(a, a->depth - 1, b, b->depth - 1, ret, error);
    }
    for (uint32_t i = 0; i < a->depth && !*ret; i++) {
        if (!lines_conflict(a, i, b, i, ret, error))
            return false;
        *ret |= functions_conflict(a->frames[i].function, b->frames[i].function);
    }
    return true;
}

/* What only symbols tell is settled by the layers' records. */
static bool is_from_dwarf(const struct layer_row *row)
{
    if (row->depth != 1)
        return row->depth > 1;
    return row->frames[0].site->line || row->frames[0].function->decl_line;
}

static bool weigh_pair(void *context, uint64_t start, uint64_t end, const struct layer_row *a,
                       const struct layer_row *b, struct error *error)
{
    (void)start, (void)end;
    struct rows_verdict *verdict = context;
    int order = row_compare(a, b);
    verdict->gains |= order > 0 && is_from_dwarf(a);
    verdict->loses |= order < 0 && is_from_dwarf(b);
    if (verdict->conflict || !a->depth || !b->depth)
        return true;
    return rows_conflict(a, b, &verdict->conflict, error);
}

bool rows_compare(struct layer_reader *a, struct layer_reader *b, struct rows_verdict *ret,
                  struct error *error)
{
    *ret = (struct rows_verdict){0};
    return rows_visit_pairs(a, b, weigh_pair, ret, error);
}
