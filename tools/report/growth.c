#include "tools/report/growth.h"

#include <assert.h>

#include "schema/names/demangle.h"
#include "tools/report/stable_names.h"

enum { IN_BOTH = 1 << OLD_BUILD | 1 << NEW_BUILD };

struct sized_symbol {
    uint64_t address, size;
    size_t row;
};

typedef VEC(struct sized_symbol) symbol_list;

struct survey {
    sqlite3 *db;
    const struct build_id *ids;
    struct growth *growth;
    VEC(uint8_t) builds; /* by row: a bit for each that has the name */
};

/* For a text that is not kept, or NULL. */
static bool find_row(struct survey *survey, int side, const char *name, size_t *ret)
{
    struct growth *growth = survey->growth;
    const char *kept = name ? text_pool_keep(&growth->texts, name) : NULL;
    bool is_new;
    uint32_t number =
        kept ? intern_words(&growth->row_keys, &(uint64_t){(uintptr_t)kept}, 1, NULL, &is_new) : 0;
    if (!number)
        return false;
    if (is_new && !(vec_push(&growth->rows, (struct growth_row){.names = {kept, kept}}) &&
                    vec_push(&survey->builds, 0)))
        return false;
    *ret = number - 1;
    assert(survey->builds.items);
    survey->builds.items[*ret] |= (uint8_t)(1 << side);
    return true;
}

static sqlite3_stmt *prepare(const struct survey *survey, int side, const char *sql)
{
    sqlite3_stmt *query = NULL;
    const struct build_id *id = &survey->ids[side];
    if (sqlite3_prepare_v2(survey->db, sql, -1, &query, NULL) == SQLITE_OK)
        sqlite3_bind_blob(query, 1, id->data, (int)id->size, SQLITE_STATIC);
    return query;
}

/* `has_memory` is false if the rows were left for want of it. */
static bool finish(const struct survey *survey, sqlite3_stmt *query, bool has_memory,
                   struct error *error)
{
    bool ok = query && sqlite3_reset(query) == SQLITE_OK;
    if (!ok)
        error_set(error, FAULT_CORRUPT, "%s", sqlite3_errmsg(survey->db));
    sqlite3_finalize(query);
    return ok && (has_memory || fail_nomem(error));
}

static bool add_symbol(struct survey *survey, int side, sqlite3_stmt *row, symbol_list *list)
{
    const char *linkage_name = (const char *)sqlite3_column_text(row, 0) ?: "";
    char *own =
        strndup(linkage_name, size_without_suffixes(linkage_name, sqlite3_column_int(row, 3)));
    char *readable = NULL;
    struct sized_symbol symbol = {(uint64_t)sqlite3_column_int64(row, 1),
                                  .size = (uint64_t)sqlite3_column_int64(row, 2)};
    bool ok = own && !demangle(own, DEMANGLE_FULL, &readable);
    if (readable)
        cut_rust_hash(readable);
    ok = ok && find_row(survey, side, readable ?: own, &symbol.row) && vec_push(list, symbol);
    free(readable);
    free(own);
    return ok;
}

/* A function without a size has the code that is found under it. */
static const char symbols_query[] =
    "SELECT linkage_name, addr, coalesce(size, iif(kind = 'data', 0,"
    " (SELECT sum(end_addr - start_addr) FROM sym_lines(?1, addr, next) WHERE function_addr = "
    "addr))),"
    " ifnull(file GLOB '*.go', 0) FROM (SELECT linkage_name, addr, size, kind, file, "
    "ifnull(min(addr) OVER"
    " (ORDER BY addr GROUPS BETWEEN 1 FOLLOWING AND 1 FOLLOWING), -1) AS next FROM sym_symbols(?1))"
    " WHERE kind = ?2";

static bool read_symbols(struct survey *survey, int side, const char *kind, symbol_list *ret,
                         struct error *error)
{
    sqlite3_stmt *query = prepare(survey, side, symbols_query);
    bool ok = query && sqlite3_bind_text(query, 2, kind, -1, SQLITE_STATIC) == SQLITE_OK;
    while (ok && sqlite3_step(query) == SQLITE_ROW)
        ok = add_symbol(survey, side, query, ret);
    return finish(survey, query, ok, error);
}

/* Both builds should choose the same of several aliases, and one that people know. */
static bool is_better_name(const struct survey *survey, size_t row, size_t other)
{
    const char *a = survey->growth->rows.items[row].names[0];
    const char *b = survey->growth->rows.items[other].names[0];
    int order =
        COMPARE(survey->builds.items[other] == IN_BOTH, survey->builds.items[row] == IN_BOTH);
    order = order ?: COMPARE(strspn(a, "_"), strspn(b, "_"));
    order = order ?: COMPARE(strlen(a), strlen(b));
    return (order ?: strcmp(a, b)) < 0;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct sized_symbol *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(b->size, a->size);
}

/* Bytes that several symbols cover go to the one that starts first. */
static void count_symbols(struct survey *survey, int side, symbol_list *list)
{
    vec_sort(list, compare_symbols);
    uint64_t covered = 0;
    for (size_t i = 0; i < list->count;) {
        struct sized_symbol first = list->items[i];
        for (; i < list->count && list->items[i].address == first.address; i++)
            if (list->items[i].size == first.size &&
                is_better_name(survey, list->items[i].row, first.row))
                first.row = list->items[i].row;
        uint64_t end = first.address + MIN(first.size, UINT64_MAX - first.address);
        if (end <= covered)
            continue;
        int64_t *bytes = &survey->growth->rows.items[first.row].bytes[side];
        *bytes = (int64_t)MIN((uint64_t)*bytes + (end - MAX(covered, first.address)), INT64_MAX);
        covered = end;
    }
}

static bool measure_symbols(struct survey *survey, const char *kind, struct error *error)
{
    symbol_list lists[BUILD_PAIR] = {0};
    bool ok = read_symbols(survey, OLD_BUILD, kind, &lists[OLD_BUILD], error) &&
              read_symbols(survey, NEW_BUILD, kind, &lists[NEW_BUILD], error);
    for (int side = 0; side < BUILD_PAIR; side++) {
        if (ok)
            count_symbols(survey, side, &lists[side]);
        free(lists[side].items);
    }
    return ok;
}

static bool measure_files(struct survey *survey, int side, struct error *error)
{
    sqlite3_stmt *query = prepare(survey, side,
                                  "SELECT ifnull(file, '" GROWTH_NO_FILE
                                  "'), end_addr - start_addr FROM sym_lines(?1)");
    bool ok = query;
    while (ok && sqlite3_step(query) == SQLITE_ROW) {
        size_t row;
        ok = find_row(survey, side, (const char *)sqlite3_column_text(query, 0), &row);
        if (!ok)
            break;
        int64_t *bytes = &survey->growth->rows.items[row].bytes[side];
        *bytes =
            (int64_t)MIN((uint64_t)*bytes + (uint64_t)sqlite3_column_int64(query, 1), INT64_MAX);
    }
    return finish(survey, query, ok, error);
}

/* A file that only one build has, and the last components of its path. */
struct stray {
    const char *tail;
    struct growth_row *row;
};

static int compare_strays(const void *left, const void *right)
{
    const struct stray *a = left, *b = right;
    return strcmp(a->tail, b->tail)
               ?: COMPARE(a->row->bytes[NEW_BUILD] > 0, b->row->bytes[NEW_BUILD] > 0);
}

/* NULL if it has fewer. */
static const char *last_components(const char *path, size_t count)
{
    const char *at = path + strlen(path);
    for (; at > path; at--)
        if (at[-1] == '/' && !--count)
            return at;
    return count == 1 ? path : NULL;
}

/* Where just one file of each build ends in the same components, the new row takes in the old. */
static void pair_by_tail(struct growth *growth, size_t components, struct stray *strays)
{
    size_t count = 0;
    for (size_t i = 0; i < growth->rows.count; i++) {
        struct growth_row *row = &growth->rows.items[i];
        const char *tail = last_components(row->names[NEW_BUILD], components);
        if (tail && !row->bytes[OLD_BUILD] != !row->bytes[NEW_BUILD])
            strays[count++] = (struct stray){tail, row};
    }
    qsort(strays, count, sizeof(*strays), compare_strays);
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && !strcmp(strays[end].tail, strays[first].tail);)
            end++;
        struct growth_row *before = strays[first].row, *after = strays[end - 1].row;
        if (end - first != 2 || !before->bytes[OLD_BUILD] || !after->bytes[NEW_BUILD])
            continue;
        after->names[OLD_BUILD] = before->names[OLD_BUILD];
        after->bytes[OLD_BUILD] = before->bytes[OLD_BUILD];
        before->bytes[OLD_BUILD] = 0;
    }
}

/* Nightlies are often built in directories of their own. */
static bool pair_moved_files(struct growth *growth, struct error *error)
{
    enum { MOST_COMPONENTS = 16 };
    struct stray *strays = array_create(growth->rows.count, sizeof(*strays));
    if (!strays)
        return fail_nomem(error);
    for (size_t components = MOST_COMPONENTS; components; components--)
        pair_by_tail(growth, components, strays);
    free(strays);
    return true;
}

bool growth_measure(struct symlite *handle, const struct build_id ids[BUILD_PAIR],
                    enum growth_unit unit, struct growth *ret, struct error *error)
{
    struct survey survey = {handle->db, ids, .growth = ret};
    bool ok;
    if (unit == GROWTH_FILES)
        ok = measure_files(&survey, OLD_BUILD, error) && measure_files(&survey, NEW_BUILD, error) &&
             pair_moved_files(ret, error);
    else
        ok = measure_symbols(&survey, unit == GROWTH_FUNCTIONS ? "function" : "data", error);
    free(survey.builds.items);
    return ok;
}

void growth_clear(struct growth *growth)
{
    free(growth->rows.items);
    intern_clear(&growth->row_keys);
    text_pool_clear(&growth->texts);
}
