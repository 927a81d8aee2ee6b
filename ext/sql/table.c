#include "ext/sql/table.h"

#include "schema/base/hash.h"

/* A plan's number has a bit for each input that it passes, and above them the columns used. */
enum { PLAN_COLUMNS_MASK = (1 << (31 - TABLE_MAX_INPUTS)) - 1 };

struct module {
    struct engine *engine;
    const struct table_type *type;
};

struct table {
    sqlite3_vtab base;
    struct module module;
};

static int table_connect(sqlite3 *db, void *module, int count, const char *const *words,
                         sqlite3_vtab **ret, char **ret_message)
{
    (void)count, (void)words, (void)ret_message;
    int code = sqlite3_declare_vtab(db, ((struct module *)module)->type->declaration);
    if (code != SQLITE_OK)
        return code;
    sqlite3_vtab_config(db, SQLITE_VTAB_INNOCUOUS);
    struct table *table = calloc(1, sizeof(*table));
    if (!table)
        return SQLITE_NOMEM;
    table->module = *(struct module *)module;
    engine_hold_host(table->module.engine);
    *ret = &table->base;
    return SQLITE_OK;
}

static int table_disconnect(sqlite3_vtab *base)
{
    engine_release_host(((struct table *)base)->module.engine);
    free(base);
    return SQLITE_OK;
}

enum { TERM_ABSENT = -1, TERM_UNUSABLE = -2 };

static int inclusive(int op)
{
    if (op == SQLITE_INDEX_CONSTRAINT_GT)
        return SQLITE_INDEX_CONSTRAINT_GE;
    return op == SQLITE_INDEX_CONSTRAINT_LT ? SQLITE_INDEX_CONSTRAINT_LE : op;
}

static int find_term(sqlite3_index_info *info, struct hint wanted, bool needs_binary)
{
    int found = TERM_ABSENT;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *term = &info->aConstraint[i];
        if (term->iColumn != wanted.column || inclusive(term->op) != wanted.op ||
            (needs_binary && sqlite3_stricmp(sqlite3_vtab_collation(info, i), "BINARY")))
            continue;
        if (term->usable)
            return i;
        found = TERM_UNUSABLE;
    }
    return found;
}

static int table_plan(sqlite3_vtab *base, sqlite3_index_info *info)
{
    const struct table_type *type = ((struct table *)base)->module.type;
    int given = 0, passed = 0;
    int64_t rows = type->typical_rows;
    bool complete = true;
    for (int i = 0; i < type->argument_count + type->hint_count; i++) {
        bool is_argument = i < type->argument_count;
        struct hint wanted = is_argument
                                 ? (struct hint){type->column_count + i, SQLITE_INDEX_CONSTRAINT_EQ}
                                 : type->hints[i - type->argument_count];
        int term = find_term(info, wanted, !is_argument);
        if (term == TERM_UNUSABLE && is_argument)
            return SQLITE_CONSTRAINT;
        if (term < 0) {
            complete &= i >= type->required_count;
            continue;
        }
        info->aConstraintUsage[term].argvIndex = ++passed;
        info->aConstraintUsage[term].omit = is_argument;
        given |= 1 << i;
        if (i >= type->required_count)
            rows = wanted.op == SQLITE_INDEX_CONSTRAINT_EQ ? 1 : rows / 16 + 1;
    }
    /* A missing argument fails only if this plan is run: each branch of an OR may supply it. */
    info->idxNum = given | (int)(info->colUsed & PLAN_COLUMNS_MASK) << TABLE_MAX_INPUTS;
    info->estimatedRows = complete ? rows : INT32_MAX;
    info->estimatedCost = complete ? (double)rows + 5 : 1e50;
    return SQLITE_OK;
}

static int cursor_open(sqlite3_vtab *base, sqlite3_vtab_cursor **ret)
{
    const struct module *module = &((struct table *)base)->module;
    struct cursor *cursor = calloc(1, module->type->cursor_size);
    if (!cursor)
        return SQLITE_NOMEM;
    cursor->type = module->type;
    cursor->engine = module->engine;
    engine_begin(cursor->engine);
    *ret = &cursor->base;
    return SQLITE_OK;
}

static int cursor_close(sqlite3_vtab_cursor *base)
{
    struct cursor *cursor = (struct cursor *)base;
    cursor->type->clear(cursor);
    for (size_t i = 0; i < TABLE_MAX_INPUTS; i++)
        free(cursor->inputs[i].copy.data);
    free(cursor);
    return SQLITE_OK;
}

static int report(struct cursor *cursor, const struct error *error)
{
    sqlite3_vtab *table = cursor->base.pVtab;
    cursor->row_count = 0;
    sqlite3_free(table->zErrMsg);
    table->zErrMsg = sqlite3_mprintf("%s: %s", cursor->type->name, error->message);
    return fault_to_sqlite(error->fault);
}

/* Hidden columns must echo the arguments, which SQLite lends only for the call. */
static bool keep_input(struct input *input, sqlite3_value *raw, struct error *error)
{
    struct value value;
    if (!value_read(raw, &value, error))
        return false;
    input->changed = value.type != input->value.type || value.integer != input->value.integer ||
                     !bytes_equal(value.bytes, input->value.bytes);
    if (!input->changed)
        return true;
    if (value.type == SQLITE_INTEGER) {
        input->value = value;
        return true;
    }
    buffer_reset(&input->copy);
    put_bytes(&input->copy, value.bytes.data, value.bytes.size);
    put_u8(&input->copy, 0);
    input->value = input->copy.failed ? (struct value){0} : value;
    input->value.bytes.data = input->copy.data;
    return !input->copy.failed || fail_nomem(error);
}

static bool keep_inputs(struct cursor *cursor, int plan, sqlite3_value **raw, struct error *error)
{
    const struct table_type *type = cursor->type;
    for (int i = 0; i < type->argument_count + type->hint_count; i++) {
        struct input *input = &cursor->inputs[i];
        if (plan >> i & 1) {
            if (!keep_input(input, *raw++, error))
                return false;
        } else if (i < type->required_count) {
            return fail(error, FAULT_INVALID, "an argument is missing: write %s", type->usage);
        } else {
            input->changed = input->value.type != 0;
            input->value = (struct value){0};
        }
    }
    return true;
}

const struct build_key *cursor_key(struct cursor *cursor, struct error *error)
{
    if (!cursor->has_key)
        cursor->has_key =
            value_to_build(cursor->engine, &cursor->inputs[0].value, &cursor->key, error);
    return cursor->has_key ? &cursor->key : NULL;
}

static int fetch_more(struct cursor *cursor)
{
    struct error error;
    cursor->row = cursor->row_count = 0;
    return cursor->type->more(cursor, &error) ? SQLITE_OK : report(cursor, &error);
}

static int cursor_filter(sqlite3_vtab_cursor *base, int plan, const char *plan_text, int count,
                         sqlite3_value **raw)
{
    (void)plan_text, (void)count;
    struct cursor *cursor = (struct cursor *)base;
    cursor->columns_used = (uint32_t)plan >> TABLE_MAX_INPUTS;
    cursor->raw_inputs = raw;
    cursor->row = cursor->row_count = 0;

    struct error error;
    bool ok = keep_inputs(cursor, plan, raw, &error);
    cursor->has_key &= ok && !cursor->inputs[0].changed;
    if (!ok || !cursor->type->start(cursor, &error))
        return report(cursor, &error);
    return !cursor->row_count && cursor->type->more ? fetch_more(cursor) : SQLITE_OK;
}

static int cursor_next(sqlite3_vtab_cursor *base)
{
    struct cursor *cursor = (struct cursor *)base;
    return ++cursor->row == cursor->row_count && cursor->type->more ? fetch_more(cursor)
                                                                    : SQLITE_OK;
}

static int cursor_eof(sqlite3_vtab_cursor *base)
{
    const struct cursor *cursor = (struct cursor *)base;
    return cursor->row >= cursor->row_count;
}

static int cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column)
{
    struct cursor *cursor = (struct cursor *)base;
    if (column < cursor->type->column_count)
        cursor->type->column(cursor, context, column);
    else if (column == cursor->type->column_count && cursor->type->pointer &&
             cursor->inputs[0].value.type == SQLITE_NULL)
        cursor->type->pointer(cursor, context);
    else
        result_value(context, &cursor->inputs[column - cursor->type->column_count].value);
    return SQLITE_OK;
}

/* SQLite merges the branches of an OR by rowid, so a row's must depend on its arguments and on
 * which row it is, and on nothing else. */
static int cursor_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *ret)
{
    struct cursor *cursor = (struct cursor *)base;
    uint64_t hash = cursor->type->identity ? cursor->type->identity(cursor) : cursor->row;
    for (int i = 0; i < cursor->type->argument_count; i++) {
        const struct value *value = &cursor->inputs[i].value;
        const int64_t words[] = {value->type, value->integer};
        hash = hash64(value->bytes.data, value->bytes.size, hash64(words, sizeof(words), hash));
    }
    *ret = (sqlite3_int64)hash;
    return SQLITE_OK;
}

static void module_destroy(void *module)
{
    engine_unref(((struct module *)module)->engine);
    free(module);
}

int table_register(struct engine *engine, const struct table_type *type)
{
    static const sqlite3_module methods = {
        .xConnect = table_connect,
        .xBestIndex = table_plan,
        .xDisconnect = table_disconnect,
        .xOpen = cursor_open,
        .xClose = cursor_close,
        .xFilter = cursor_filter,
        .xNext = cursor_next,
        .xEof = cursor_eof,
        .xColumn = cursor_column,
        .xRowid = cursor_rowid,
    };
    struct module *module = malloc(sizeof(*module));
    if (!module)
        return SQLITE_NOMEM;
    *module = (struct module){engine, type};
    engine->references++;
    return sqlite3_create_module_v2(engine->archives.host, type->name, &methods, module,
                                    module_destroy);
}
