/* sym_inlines(build_id [, name]): a row for each run of code of each inlined call. */
#include "ext/sql/functions.h"
#include "ext/sql/listing.h"
#include "schema/base/hash.h"

enum {
    FUNCTION,
    LINKAGE_NAME,
    START_ADDR,
    END_ADDR,
    CALLER,
    CALL_FILE,
    CALL_LINE,
    CALL_COL,
    OUTER_FUNCTION,
    LEVEL,
    PLACE,
    COLUMNS
};
enum { NAME_INPUT = 1, ARGUMENTS };

static const struct hint hints[] = {
    {LINKAGE_NAME, SQLITE_INDEX_CONSTRAINT_EQ}, {FUNCTION, SQLITE_INDEX_CONSTRAINT_EQ},
    {START_ADDR, SQLITE_INDEX_CONSTRAINT_EQ},   {START_ADDR, SQLITE_INDEX_CONSTRAINT_GE},
    {START_ADDR, SQLITE_INDEX_CONSTRAINT_LE},   {END_ADDR, SQLITE_INDEX_CONSTRAINT_GE},
    {END_ADDR, SQLITE_INDEX_CONSTRAINT_LE},
};

struct inline_row {
    uint64_t start, end, place;
    struct entry *function, *caller, *outer;
    struct site site;
    struct text *file;
    uint32_t level;
};

#define NO_ROW UINT32_MAX

/* A call that the last row of code was in. */
struct open_call {
    uint32_t site, callee, row;
    uint64_t place;
};

struct inlines_cursor {
    struct listing listing;
    VEC(struct inline_row) rows;
    VEC(struct open_call) calls; /* outermost first */
    struct code_row last;
    uint32_t last_function;
};

static bool plan(struct listing *listing, const struct build *build, struct error *error)
{
    return listing_find_functions(listing, build, NAME_INPUT, ARGUMENTS, error) &&
           listing_narrow_to_code(listing, build, error);
}

static void close_calls(struct inlines_cursor *cursor, size_t kept)
{
    while (cursor->calls.count > kept) {
        uint32_t row = cursor->calls.items[--cursor->calls.count].row;
        if (row != NO_ROW)
            cursor->rows.items[row].end = cursor->last.addresses.last + 1;
    }
}

/* By its name and declaration, since its number depends on what else the archive holds. */
static bool name_outermost(const struct inlines_cursor *cursor, const struct code_row *code,
                           uint64_t *ret, struct error *error)
{
    if (!(cursor->listing.base.columns_used >> PLACE & 1))
        return true;
    const struct entry *entry = view_entry(code->view, code->stack->function, error);
    if (!entry)
        return false;
    *ret =
        hash64(entry->name.data, entry->name.size, (uint64_t)code->rank << 32 | entry->decl_line);
    if (!entry->decl_file)
        return true;
    const struct text *file = view_file(code->view, entry->decl_file, error);
    if (!file)
        return false;
    *ret = hash64(file->data, file->size, *ret);
    return true;
}

static bool hold_row(struct listing *listing, const struct code_row *code, struct inline_row *row,
                     struct error *error)
{
    if (!listing_hold(listing, row->caller, error))
        return false;
    row->function = listing_hold(listing, view_entry(code->view, row->site.callee, error), error);
    if (!row->function)
        return false;
    row->outer = listing_hold(listing, view_entry(code->view, code->stack->function, error), error);
    return row->outer && listing_hold_file(listing, code->view, row->site.file, &row->file, error);
}

static bool open_call(struct inlines_cursor *cursor, const struct code_row *code, uint32_t site,
                      struct error *error)
{
    struct listing *listing = &cursor->listing;
    size_t depth = cursor->calls.count;
    struct open_call parent = {.callee = code->stack->function};
    if (depth)
        parent = cursor->calls.items[depth - 1];
    else if (!name_outermost(cursor, code, &parent.place, error))
        return false;
    struct inline_row row = {code->addresses.first, .level = (uint32_t)depth + 1,
                             .place = hash_mix(hash_mix(0, parent.place), site)};
    const struct site *found = view_site(code->view, parent.callee, site, &row.caller, error);
    if (!found)
        return false;
    row.site = *found;
    struct open_call call = {site, row.site.callee, NO_ROW, row.place};
    if (filter_passes(&listing->functions, code->rank, call.callee)) {
        call.row = (uint32_t)cursor->rows.count;
        if (!hold_row(listing, code, &row, error))
            return false;
        if (!vec_push(&cursor->rows, row))
            return fail_nomem(error);
    }
    return vec_push(&cursor->calls, call) || fail_nomem(error);
}

static bool follow_row(void *context, const struct code_row *code, struct error *error)
{
    struct inlines_cursor *cursor = context;
    const struct code_stack *stack = code->stack;
    bool continues = code->addresses.first == cursor->last.addresses.last + 1 &&
                     code->rank == cursor->last.rank && stack->function == cursor->last_function &&
                     code->function_address == cursor->last.function_address;
    size_t depth = 0, calls = stack->depth - 1;
    while (continues && depth < MIN(calls, cursor->calls.count) &&
           cursor->calls.items[depth].site == stack->sites[calls - depth])
        depth++;
    close_calls(cursor, depth);
    for (; depth < calls; depth++)
        if (!open_call(cursor, code, stack->sites[calls - depth], error))
            return false;
    cursor->last = *code;
    cursor->last_function = stack->function;
    return true;
}

static bool fill(struct listing *listing, const struct build *build, struct interval window,
                 struct error *error)
{
    struct inlines_cursor *cursor = (struct inlines_cursor *)listing;
    cursor->rows.count = cursor->calls.count = 0;
    if (!code_rows_visit(listing->base.engine, build, window, follow_row, cursor, error))
        return false;
    close_calls(cursor, 0);
    listing->base.row_count = cursor->rows.count;
    return true;
}

static bool start(struct cursor *base, struct error *error)
{
    static const struct listing_type type = {BLOCK_CODE, true, plan, fill};
    int given = base->inputs[NAME_INPUT].value.type;
    if (given && given != SQLITE_NULL && given != SQLITE_TEXT)
        return fail(error, FAULT_INVALID, "the name must be text, such as 'push_back'");
    return listing_start((struct listing *)base, &type, error) &&
           listing_narrow_by_hints((struct listing *)base, START_ADDR, END_ADDR, error);
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    struct inlines_cursor *cursor = (struct inlines_cursor *)base;
    const struct inline_row *row = &cursor->rows.items[base->row];
    switch (index) {
    case FUNCTION:
        result_function(&cursor->listing, context, row->function);
        break;
    case LINKAGE_NAME:
        result_cached_text(context, &row->function->name);
        break;
    case START_ADDR:
    case END_ADDR:
        sqlite3_result_int64(context, (sqlite3_int64)(index == END_ADDR ? row->end : row->start));
        break;
    case CALLER:
    case OUTER_FUNCTION:
        result_function(&cursor->listing, context, index == CALLER ? row->caller : row->outer);
        break;
    case CALL_FILE:
        result_cached_text(context, row->file);
        break;
    case CALL_LINE:
    case CALL_COL:
        result_known_number(context, index == CALL_LINE ? row->site.line : row->site.column);
        break;
    case LEVEL:
        sqlite3_result_int64(context, row->level);
        break;
    default:
        sqlite3_result_int64(context, (sqlite3_int64)(row->place >> 11)); /* fits a double */
    }
}

static uint64_t identity(const struct cursor *base)
{
    const struct inline_row *row = &((const struct inlines_cursor *)base)->rows.items[base->row];
    return hash_mix(hash_mix(0, row->start), row->level);
}

static void clear(struct cursor *base)
{
    struct inlines_cursor *cursor = (struct inlines_cursor *)base;
    listing_clear(&cursor->listing);
    free(cursor->rows.items);
    free(cursor->calls.items);
}

const struct table_type inlines_table = {
    .name = "sym_inlines",
    .usage = "sym_inlines(build_id) or sym_inlines(build_id, name)",
    .declaration = "CREATE TABLE x(function TEXT, linkage_name TEXT, start_addr INTEGER,"
                   " end_addr INTEGER, caller TEXT, call_file TEXT, call_line INTEGER,"
                   " call_col INTEGER, outer_function TEXT, level INTEGER, place INTEGER,"
                   " arg_build_id BLOB HIDDEN, arg_name BLOB HIDDEN)",
    .column_count = COLUMNS,
    .argument_count = ARGUMENTS,
    .required_count = 1,
    .hints = hints,
    .hint_count = COUNT_OF(hints),
    .typical_rows = 100000,
    .cursor_size = sizeof(struct inlines_cursor),
    .start = start,
    .more = listing_more,
    .column = column,
    .identity = identity,
    .clear = clear,
};
