#include "tools/report/profile_names.h"

#include <inttypes.h>
#include <stdio.h>

#include "schema/names/demangle.h"
#include "schema/traces/trace_tables.h"

#define HIDDEN_PREFIX "__GI_"

enum { NAME, LINKAGE_NAME, START, SIZE };

struct renaming {
    struct loader *loader;
    sqlite3_stmt *symbols, *bounds;
    struct intern symbol_keys;      /* a module, and where a symbol starts */
    VEC(uint32_t) symbol_functions; /* by those */
    struct {
        uint32_t module, function;
        uint64_t start, size;
    } last; /* symbol */
};

/* Leave the query at its first row, if it has one. The caller resets it. */
static bool ask(const struct loader *loader, sqlite3_stmt *query,
                const struct profile_location *location, bool *ret_has_row, struct error *error)
{
    sqlite3_bind_text(query, 1, loader->profile->modules.items[location->module].build_id, -1,
                      SQLITE_STATIC);
    sqlite3_bind_int64(query, 2, (sqlite3_int64)location->address);
    int code = sqlite3_step(query);
    *ret_has_row = code == SQLITE_ROW;
    return *ret_has_row || code == SQLITE_DONE || trace_db_failed(loader->source.db, error);
}

/* A copy such as "f.cold" or "f.isra.0" goes by its symbol, and any other keeps the frame's name.
 */
static bool add_symbol_function(struct renaming *work, uint32_t frame)
{
    struct loader *loader = work->loader;
    struct profile *profile = loader->profile;
    struct profile_function function = *function_of_frame(profile, frame);
    const char *own = function.linkage_name ?: function.name;
    do {
        const char *name = (const char *)sqlite3_column_text(work->symbols, LINKAGE_NAME) ?: "";
        if (column_word(work->symbols, START) == work->last.start &&
            !strncmp(name, own, strlen(own)) && name[strlen(own)] == '.') {
            function.name = loader_column_text(loader, work->symbols, NAME);
            function.linkage_name = loader_keep_text(loader, name);
        }
    } while (sqlite3_step(work->symbols) == SQLITE_ROW);
    uint32_t index;
    return loader_add_function(loader, function, &index) &&
           vec_push(&work->symbol_functions, index);
}

/* One function for each symbol, as perf has it. */
static bool find_symbol(struct renaming *work, const struct profile_location *location,
                        uint32_t frame, struct error *error)
{
    if (work->last.module == location->module &&
        location->address - work->last.start < work->last.size)
        return true;
    bool has_row, ok = ask(work->loader, work->symbols, location, &has_row, error);
    work->last.module = location->module;
    work->last.size = 0;
    work->last.function = work->loader->profile->frames.items[frame].function;
    if (ok && has_row) {
        work->last.start = column_word(work->symbols, START);
        work->last.size = column_word(work->symbols, SIZE);
        bool is_new;
        uint32_t number = intern_words(
            &work->symbol_keys, (uint64_t[]){location->module, work->last.start}, 2, NULL, &is_new);
        ok = (number && (!is_new || add_symbol_function(work, frame))) || fail_nomem(error);
        work->last.function = ok ? work->symbol_functions.items[number - 1] : 0;
    }
    sqlite3_reset(work->symbols);
    return ok;
}

static bool drop_inlined(struct renaming *work, struct profile_location *location,
                         struct error *error)
{
    struct profile *profile = work->loader->profile;
    location->frame = outermost_frame(profile, location->frame);
    if (!location->is_elf_address || !function_of_frame(profile, location->frame)->linkage_name)
        return true;
    if (!find_symbol(work, location, location->frame, error))
        return false;
    struct profile_frame frame = profile->frames.items[location->frame];
    frame.function = work->last.function;
    location->frame = (uint32_t)profile->frames.count;
    return (location->frame < INT32_MAX && vec_push(&profile->frames, frame)) || fail_nomem(error);
}

static bool bound_unnamed(struct renaming *work, struct profile_location *location,
                          struct error *error)
{
    struct loader *loader = work->loader;
    bool has_row, ok = ask(loader, work->bounds, location, &has_row, error);
    if (ok && has_row) {
        char name[300];
        snprintf(name, sizeof(name), "%.255s+0x%" PRIx64,
                 loader->profile->modules.items[location->module].name,
                 column_word(work->bounds, 0));
        struct profile_function function = {
            loader_keep_text(loader, name), .module = location->module, .is_unknown = true,
            .has_bounds = true, .whole = loader->profile->frames.items[location->frame].function};
        ok = loader_add_lone_frame(loader, function, &location->frame) || fail_nomem(error);
    }
    sqlite3_reset(work->bounds);
    return ok;
}

static bool is_better_name(const char *name, const char *best, const char *own)
{
    size_t underscores = strspn(name, "_"), best_underscores = strspn(best, "_");
    return strstr(own, name) &&
           (underscores < best_underscores ||
            (underscores == best_underscores && best != own && strlen(name) > strlen(best)));
}

/* An alias counts only if it is a part of the name, as "malloc" is of "__libc_malloc". Others may
 * be of functions that the linker has folded into this one. */
static bool choose_alias(struct renaming *work, const struct profile_location *location,
                         struct profile_function *function, struct error *error)
{
    const char *best = function->name;
    bool has_row, ok = ask(work->loader, work->symbols, location, &has_row, error);
    for (; ok && has_row; has_row = sqlite3_step(work->symbols) == SQLITE_ROW) {
        const char *name = loader_column_text(work->loader, work->symbols, NAME);
        if (name && *name && is_better_name(name, best, function->name))
            best = name;
    }
    sqlite3_reset(work->symbols);
    function->name = best;
    return ok;
}

static bool has_private_name(const struct profile_function *function)
{
    return function->linkage_name && function->name[0] == '_' &&
           !is_mangled(function->linkage_name);
}

static bool use_public_names(struct renaming *work, struct error *error)
{
    struct profile *profile = work->loader->profile;
    bool *is_asked = array_create(profile->functions.count, sizeof(*is_asked));
    bool ok = is_asked || fail_nomem(error);
    for (size_t i = 0; ok && i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.items[i];
        uint32_t number = profile->frames.items[outermost_frame(profile, location->frame)].function;
        struct profile_function *function = &profile->functions.items[number];
        if (is_asked[number] || !location->is_elf_address || !has_private_name(function))
            continue;
        is_asked[number] = true;
        ok = choose_alias(work, location, function, error);
    }
    for (size_t i = 0; ok && i < profile->functions.count; i++) {
        const char **name = &profile->functions.items[i].name;
        if (!strncmp(*name, HIDDEN_PREFIX, strlen(HIDDEN_PREFIX)) && (*name)[strlen(HIDDEN_PREFIX)])
            *name = loader_keep_text(work->loader, *name + strlen(HIDDEN_PREFIX));
    }
    free(is_asked);
    return ok;
}

static bool rename_all(struct renaming *work, struct error *error)
{
    struct profile *profile = work->loader->profile;
    const struct profile_filter *filter = &work->loader->filter;
    for (size_t i = 0; i < profile->locations.count; i++) {
        struct profile_location *location = &profile->locations.items[i];
        if (filter->no_inline && !drop_inlined(work, location, error))
            return false;
        bool is_unnamed = function_of_frame(profile, location->frame)->is_unknown &&
                          !frame_is_inlined(&profile->frames.items[location->frame]);
        if (filter->is_readable && is_unnamed && location->is_elf_address &&
            !bound_unnamed(work, location, error))
            return false;
    }
    return !filter->is_readable || use_public_names(work, error);
}

bool rename_functions(struct loader *loader, struct error *error)
{
    sqlite3 *db = loader->source.db;
    struct renaming work = {.loader = loader};
    bool ok =
        (work.symbols =
             trace_db_prepare(db,
                              "SELECT name, linkage_name, addr, size FROM sym_symbols(?1, ?2) "
                              "WHERE kind = 'function' ORDER BY addr DESC",
                              error)) &&
        (work.bounds = trace_db_prepare(
             db, "SELECT function_start FROM sym_unwind(?1, ?2) WHERE function_start IS NOT NULL",
             error)) &&
        rename_all(&work, error);
    sqlite3_finalize(work.symbols);
    sqlite3_finalize(work.bounds);
    intern_clear(&work.symbol_keys);
    free(work.symbol_functions.items);
    return ok;
}
