/* sym_lines(build_id [, from, to]): the line map, by the innermost frame. */
#include "ext/sql/functions.h"
#include "ext/sql/listing.h"

enum {
    START_ADDR,
    END_ADDR,
    FILE_PATH,
    LINE,
    COL,
    FUNCTION,
    INLINED,
    LINKAGE_NAME,
    DISCRIMINATOR,
    DECL_LINE,
    FUNCTION_ADDR,
    COLUMNS
};
enum {
    FROM_INPUT = 1,
    TO_INPUT,
    ARGUMENTS,
    FILE_INPUTS = ARGUMENTS,
    NAME_INPUTS = 6,
    LINE_INPUT = 8
};

static const struct hint hints[] = {
    {FILE_PATH, SQLITE_INDEX_CONSTRAINT_EQ},   {FILE_PATH, SQLITE_INDEX_CONSTRAINT_GLOB},
    {FILE_PATH, SQLITE_INDEX_CONSTRAINT_LIKE}, {LINKAGE_NAME, SQLITE_INDEX_CONSTRAINT_EQ},
    {FUNCTION, SQLITE_INDEX_CONSTRAINT_EQ},    {LINE, SQLITE_INDEX_CONSTRAINT_EQ},
    {START_ADDR, SQLITE_INDEX_CONSTRAINT_EQ},  {START_ADDR, SQLITE_INDEX_CONSTRAINT_GE},
    {START_ADDR, SQLITE_INDEX_CONSTRAINT_LE},  {END_ADDR, SQLITE_INDEX_CONSTRAINT_GE},
    {END_ADDR, SQLITE_INDEX_CONSTRAINT_LE},
};

struct line_row {
    struct interval addresses;
    uint64_t function_address;
    struct entry *function;
    struct site site;
    struct text *file;
    bool inlined;
};

struct lines_cursor {
    struct listing listing;
    struct interval range; /* of the arguments */
    bool has_given;        /* then no row starts at or before `given` again */
    uint64_t given;
    VEC(struct line_row) rows;
};

static bool plan(struct listing *listing, const struct build *build, struct error *error)
{
    int input;
    const char *path = listing_text(listing, FILE_INPUTS, 3, &input);
    return listing_find_functions(listing, build, NO_INPUT, NAME_INPUTS, error) &&
           (!path ||
            listing_find_files(listing, build, hints[input - ARGUMENTS].op, path, error)) &&
           listing_narrow_to_code(listing, build, error);
}

static bool add_row(void *context, const struct code_row *code, struct error *error)
{
    struct lines_cursor *cursor = context;
    struct listing *listing = &cursor->listing;
    struct line_row row = {interval_meet(code->addresses, cursor->range), code->function_address,
                           .inlined = code->stack->depth > 1};
    uint32_t number = code->stack->function, depth = code->stack->depth;
    for (;; number = row.site.callee) {
        const struct site *site =
            view_site(code->view, number, code->stack->sites[--depth], &row.function, error);
        if (!site)
            return false;
        row.site = *site;
        if (!depth)
            break;
    }
    const struct value *line = &listing->base.inputs[LINE_INPUT].value;
    if ((cursor->has_given && row.addresses.first <= cursor->given) ||
        (line->type == SQLITE_INTEGER && line->integer != row.site.line) ||
        !filter_passes(&listing->functions, code->rank, number) ||
        !filter_passes(&listing->files, code->rank, row.site.file))
        return true;
    uint32_t file = listing->base.columns_used >> FILE_PATH & 1 ? row.site.file : 0;
    return listing_hold(listing, row.function, error) &&
           listing_hold_file(listing, code->view, file, &row.file, error) &&
           (vec_push(&cursor->rows, row) || fail_nomem(error));
}

static bool fill(struct listing *listing, const struct build *build, struct interval window,
                 struct error *error)
{
    struct lines_cursor *cursor = (struct lines_cursor *)listing;
    cursor->rows.count = 0;
    if (!code_rows_visit(listing->base.engine, build, window, add_row, cursor, error))
        return false;
    if ((listing->base.row_count = cursor->rows.count)) {
        cursor->has_given = true;
        cursor->given = cursor->rows.items[cursor->rows.count - 1].addresses.first;
    }
    return true;
}

static bool start(struct cursor *base, struct error *error)
{
    static const struct listing_type type = {BLOCK_CODE, false, plan, fill};
    struct lines_cursor *cursor = (struct lines_cursor *)base;
    const struct value *from = &base->inputs[FROM_INPUT].value, *to = &base->inputs[TO_INPUT].value;
    uint64_t end = 0;
    cursor->range = ALL_ADDRESSES;
    cursor->has_given = false;
    if (!listing_start(&cursor->listing, &type, error))
        return false;
    if (!cursor->listing.todo.count)
        return true;
    if ((from->type && !value_to_address(from, &cursor->range.first, error)) ||
        (to->type && !value_to_address(to, &end, error)))
        return false;
    cursor->range.last = end - 1;
    return listing_narrow(&cursor->listing, &cursor->range, !to->type || end, error) &&
           listing_narrow_by_hints(&cursor->listing, START_ADDR, END_ADDR, error);
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    struct lines_cursor *cursor = (struct lines_cursor *)base;
    const struct line_row *row = &cursor->rows.items[base->row];
    switch (index) {
    case START_ADDR:
    case END_ADDR:
        sqlite3_result_int64(context, (sqlite3_int64)(index == END_ADDR ? row->addresses.last + 1
                                                                        : row->addresses.first));
        break;
    case FILE_PATH:
        result_cached_text(context, row->file);
        break;
    case LINE:
        result_known_number(context, row->site.line);
        break;
    case COL:
        result_known_number(context, row->site.column);
        break;
    case FUNCTION:
        result_function(&cursor->listing, context, row->function);
        break;
    case INLINED:
        sqlite3_result_int(context, row->inlined);
        break;
    case LINKAGE_NAME:
        result_cached_text(context, &row->function->name);
        break;
    case DISCRIMINATOR:
        if (row->site.file || row->site.line)
            sqlite3_result_int64(context, row->site.discriminator);
        break;
    case DECL_LINE:
        result_known_number(context, row->function->decl_line);
        break;
    default:
        sqlite3_result_int64(context, (sqlite3_int64)row->function_address);
    }
}

static uint64_t identity(const struct cursor *base)
{
    return ((const struct lines_cursor *)base)->rows.items[base->row].addresses.first;
}

static void clear(struct cursor *base)
{
    listing_clear((struct listing *)base);
    free(((struct lines_cursor *)base)->rows.items);
}

const struct table_type lines_table = {
    .name = "sym_lines",
    .usage = "sym_lines(build_id) or sym_lines(build_id, from, to)",
    .declaration = "CREATE TABLE x(start_addr INTEGER, end_addr INTEGER, file TEXT, line INTEGER,"
                   " col INTEGER, function TEXT, inlined INTEGER, linkage_name TEXT,"
                   " discriminator INTEGER, decl_line INTEGER, function_addr INTEGER,"
                   " arg_build_id BLOB HIDDEN, arg_from BLOB HIDDEN, arg_to BLOB HIDDEN)",
    .column_count = COLUMNS,
    .argument_count = ARGUMENTS,
    .required_count = 1,
    .hints = hints,
    .hint_count = COUNT_OF(hints),
    .typical_rows = 100000,
    .cursor_size = sizeof(struct lines_cursor),
    .start = start,
    .more = listing_more,
    .column = column,
    .identity = identity,
    .clear = clear,
};
