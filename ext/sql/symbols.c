/* sym_symbols(build_id [, name or address]): functions and variables. */
#include "ext/sql/functions.h"
#include "ext/sql/listing.h"
#include "schema/base/hash.h"
#include "schema/blocks/symbol_block.h"

enum { NAME, LINKAGE_NAME, KIND, ADDR, SIZE, FILE_PATH, LINE, COLUMNS };
enum { NAME_INPUT = 1, ARGUMENTS };

static const struct hint hints[] = {
    {LINKAGE_NAME, SQLITE_INDEX_CONSTRAINT_EQ}, {NAME, SQLITE_INDEX_CONSTRAINT_EQ},
    {ADDR, SQLITE_INDEX_CONSTRAINT_EQ},         {ADDR, SQLITE_INDEX_CONSTRAINT_GE},
    {ADDR, SQLITE_INDEX_CONSTRAINT_LE},
};

struct symbol_row {
    struct stored_symbol symbol;
    struct entry *entry;
    struct text *file;
    size_t order; /* by layer, and then as stored */
};

struct symbols_cursor {
    struct listing listing;
    bool by_address;
    uint64_t address, function_address; /* the second is the first if no function is there */
    VEC(struct symbol_row) rows;
};

typedef bool symbol_visitor(void *context, struct view view, const struct stored_symbol *symbol,
                            struct error *error);

static bool each_symbol(struct view view, uint32_t number, struct interval window,
                        symbol_visitor *visitor, void *context, struct error *error)
{
    struct block *block = view_block(view, BLOCK_SYMBOLS, number, error);
    if (!block)
        return false;
    const struct symbol_block *table = block->decoded;
    size_t i = window.first ? count_up_to(table->symbols, table->count, sizeof(*table->symbols),
                                          window.first - 1)
                            : 0;
    for (; i < table->count && table->symbols[i].address <= window.last; i++)
        if (!visitor(context, view, &table->symbols[i], error))
            return false;
    return true;
}

static bool covers(const struct symbols_cursor *cursor, const struct stored_symbol *symbol)
{
    return symbol->size
               ? cursor->address - symbol->address < symbol->size
               : symbol->address == cursor->address || symbol->address == cursor->function_address;
}

/* The addresses of the symbols that an argument or a name asks for. */
struct finding {
    struct symbols_cursor *cursor;
    size_t rank;
    intervals found;
};

static bool is_wanted(const struct finding *finding, const struct stored_symbol *symbol)
{
    const struct symbols_cursor *cursor = finding->cursor;
    return cursor->by_address
               ? covers(cursor, symbol)
               : filter_passes(&cursor->listing.functions, finding->rank, symbol->name);
}

static bool note_symbol(void *context, struct view view, const struct stored_symbol *symbol,
                        struct error *error)
{
    (void)view;
    struct finding *finding = context;
    return !is_wanted(finding, symbol) ||
           vec_push(&finding->found, (struct interval){symbol->address, symbol->address}) ||
           fail_nomem(error);
}

/* A symbol that covers the address starts in its block or, if it is large, the one before. */
static bool list_blocks(const struct finding *finding, struct view view, numbers *ret,
                        struct error *error)
{
    const struct symbols_cursor *cursor = finding->cursor;
    if (cursor->by_address) {
        uint32_t count =
            (uint32_t)directory_blocks_up_to(view.layer->directory, BLOCK_SYMBOLS, cursor->address);
        for (uint32_t i = count - MIN(count, 2); i < count; i++)
            if (!vec_push(ret, i))
                return fail_nomem(error);
        return true;
    }
    const numbers *names = &cursor->listing.functions.of[finding->rank];
    for (size_t i = 0; i < names->count; i++) {
        const struct entry *name = view_entry(view, names->items[i], error);
        if (!name)
            return false;
        for (uint32_t k = 0; k < name->symbol_block_count; k++)
            if (!vec_push(ret, entry_symbol_blocks(name)[k]))
                return fail_nomem(error);
    }
    numbers_sort(ret);
    return true;
}

static bool note_function(void *context, const struct code_row *row, struct error *error)
{
    (void)error;
    ((struct symbols_cursor *)context)->function_address = row->function_address;
    return true;
}

static bool plan(struct listing *listing, const struct build *build, struct error *error)
{
    struct symbols_cursor *cursor = (struct symbols_cursor *)listing;
    struct interval point = {cursor->address, cursor->address};
    cursor->function_address = cursor->address;
    bool ok =
        cursor->by_address
            ? code_rows_visit(listing->base.engine, build, point, note_function, cursor, error)
            : listing_find_functions(listing, build, NAME_INPUT, ARGUMENTS, error);
    if (!cursor->by_address && !listing->functions.active)
        return ok;
    struct finding finding = {.cursor = cursor};
    for (; ok && finding.rank < build->layer_count; finding.rank++) {
        struct view view = {listing->base.engine, build, build->layers[finding.rank]};
        numbers blocks = {0};
        ok = list_blocks(&finding, view, &blocks, error);
        for (size_t i = 0; ok && i < blocks.count; i++)
            ok = each_symbol(view, blocks.items[i], ALL_ADDRESSES, note_symbol, &finding, error);
        free(blocks.items);
    }
    ok = ok && listing_narrow(listing, finding.found.items, finding.found.count, error);
    free(finding.found.items);
    return ok;
}

static bool add_row(void *context, struct view view, const struct stored_symbol *symbol,
                    struct error *error)
{
    struct finding *finding = context;
    struct symbols_cursor *cursor = finding->cursor;
    if (!is_wanted(finding, symbol))
        return true;
    struct symbol_row row = {*symbol, .order = cursor->rows.count};
    row.entry = listing_hold(&cursor->listing, view_entry(view, symbol->name, error), error);
    if (!row.entry)
        return false;
    bool with_file = cursor->listing.base.columns_used >> FILE_PATH & 1;
    if (with_file &&
        !listing_hold_file(&cursor->listing, view, row.entry->decl_file, &row.file, error))
        return false;
    return vec_push(&cursor->rows, row) || fail_nomem(error);
}

static int compare_names(const struct symbol_row *a, const struct symbol_row *b)
{
    return COMPARE(a->symbol.address, b->symbol.address)
               ?: bytes_compare(text_bytes(&a->entry->name), text_bytes(&b->entry->name));
}

static int compare_rows(const void *left, const void *right)
{
    const struct symbol_row *a = left, *b = right;
    return compare_names(a, b) ?: COMPARE(a->order, b->order);
}

/* A symbol table has "memcpy@@V2" where the dynamic one has "memcpy". */
static bool has_versioned_twin(const struct symbol_row *row, size_t count)
{
    const struct text *name = &row->entry->name;
    /* The rows are sorted, so the names that begin with this one come next. */
    for (size_t i = 1; i < count && row[i].symbol.address == row->symbol.address; i++) {
        const char *other = row[i].entry->name.data;
        if (strncmp(other, name->data, name->size) != 0 || (uint8_t)other[name->size] > '@')
            return false;
        if (other[name->size] == '@')
            return true;
    }
    return false;
}

static bool fill(struct listing *listing, const struct build *build, struct interval window,
                 struct error *error)
{
    struct symbols_cursor *cursor = (struct symbols_cursor *)listing;
    cursor->rows.count = 0;
    for (struct finding finding = {.cursor = cursor}; finding.rank < build->layer_count;
         finding.rank++) {
        struct view view = {listing->base.engine, build, build->layers[finding.rank]};
        const struct directory *directory = view.layer->directory;
        /* Symbols of one address may lie on both sides of a block's start. */
        size_t first =
            window.first ? directory_blocks_up_to(directory, BLOCK_SYMBOLS, window.first - 1) : 0;
        size_t end = directory_blocks_up_to(directory, BLOCK_SYMBOLS, window.last);
        for (size_t i = first - (first > 0); i < end; i++)
            if (!each_symbol(view, (uint32_t)i, window, add_row, &finding, error))
                return false;
    }
    struct symbol_row *rows = cursor->rows.items;
    size_t kept = 0;
    vec_sort(&cursor->rows, compare_rows);
    for (size_t i = 0; i < cursor->rows.count; i++)
        if ((!kept || compare_names(&rows[kept - 1], &rows[i])) &&
            !has_versioned_twin(&rows[i], cursor->rows.count - i))
            rows[kept++] = rows[i];
    listing->base.row_count = kept;
    return true;
}

static bool start(struct cursor *base, struct error *error)
{
    static const struct listing_type type = {BLOCK_SYMBOLS, false, plan, fill};
    struct symbols_cursor *cursor = (struct symbols_cursor *)base;
    const struct value *given = &base->inputs[NAME_INPUT].value;
    struct bytes text = given->bytes;
    cursor->by_address = given->type == SQLITE_TEXT ? hex_strip_prefix(&text)
                                                    : given->type && given->type != SQLITE_NULL;
    return listing_start(&cursor->listing, &type, error) &&
           (!cursor->by_address || value_to_address(given, &cursor->address, error)) &&
           listing_narrow_by_hints(&cursor->listing, ADDR, -1, error);
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    struct symbols_cursor *cursor = (struct symbols_cursor *)base;
    const struct symbol_row *row = &cursor->rows.items[base->row];
    switch (index) {
    case NAME:
        result_function(&cursor->listing, context, row->entry);
        break;
    case LINKAGE_NAME:
        result_cached_text(context, &row->entry->name);
        break;
    case KIND:
        sqlite3_result_text(context, row->symbol.kind == SYMBOL_DATA ? "data" : "function", -1,
                            SQLITE_STATIC);
        break;
    case ADDR:
        sqlite3_result_int64(context, (sqlite3_int64)row->symbol.address);
        break;
    case SIZE:
        if (row->symbol.size)
            sqlite3_result_int64(context, (sqlite3_int64)row->symbol.size);
        break;
    case FILE_PATH:
        result_cached_text(context, row->file);
        break;
    default:
        result_known_number(context, row->entry->decl_line);
    }
}

static uint64_t identity(const struct cursor *base)
{
    const struct symbol_row *row = &((const struct symbols_cursor *)base)->rows.items[base->row];
    return hash64(row->entry->name.data, row->entry->name.size, row->symbol.address);
}

static void clear(struct cursor *base)
{
    listing_clear((struct listing *)base);
    free(((struct symbols_cursor *)base)->rows.items);
}

const struct table_type symbols_table = {
    .name = "sym_symbols",
    .usage = "sym_symbols(build_id), sym_symbols(build_id, name) or sym_symbols(build_id, addr)",
    .declaration = "CREATE TABLE x(name TEXT, linkage_name TEXT, kind TEXT, addr INTEGER,"
                   " size INTEGER, file TEXT, line INTEGER,"
                   " arg_build_id BLOB HIDDEN, arg_name BLOB HIDDEN)",
    .column_count = COLUMNS,
    .argument_count = ARGUMENTS,
    .required_count = 1,
    .hints = hints,
    .hint_count = COUNT_OF(hints),
    .typical_rows = 10000,
    .cursor_size = sizeof(struct symbols_cursor),
    .start = start,
    .more = listing_more,
    .column = column,
    .identity = identity,
    .clear = clear,
};
