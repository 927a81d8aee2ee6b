#include "tools/report/profile_loader.h"

#include <stdio.h>

#include "schema/base/path.h"
#include "schema/base/rows_by_id.h"
#include "schema/traces/trace_tables.h"

void loader_clear(struct loader *loader)
{
    intern_clear(&loader->module_keys);
    intern_clear(&loader->function_keys);
    intern_clear(&loader->label_keys);
    free(loader->file_distances.items);
    free(loader->modules.items);
}

bool loader_each_row(struct loader *loader, const char *sql, row_reader *read, void *context,
                     struct error *error)
{
    sqlite3_stmt *statement = trace_db_prepare(loader->source.db, sql, error);
    if (!statement)
        return false;
    sqlite3_bind_text(statement, 1, loader->filter.event, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, 2, loader->filter.recording);
    if (sqlite3_bind_parameter_count(statement) > 2)
        sqlite3_bind_int(statement, 3, !loader->filter.hits_only && !loader->filter.for_summary);
    bool ok = true;
    for (int code; ok && (code = sqlite3_step(statement)) != SQLITE_DONE;)
        ok = code == SQLITE_ROW
                 ? read(context, statement, error) && (!loader->out_of_memory || fail_nomem(error))
                 : trace_db_failed(loader->source.db, error);
    sqlite3_finalize(statement);
    return ok;
}

bool loader_damaged(const struct loader *loader, const char *what, struct error *error)
{
    return fail(error, FAULT_CORRUPT, "%s: the trace database is damaged: %s",
                sqlite3_db_filename(loader->source.db, "main"), what);
}

const char *loader_keep_text(struct loader *loader, const char *text)
{
    if (!text)
        return NULL;
    const char *copy = text_pool_keep(&loader->profile->texts, text);
    loader->out_of_memory |= !copy;
    return copy ?: "";
}

const char *loader_keep_file_key(struct loader *loader, const char *path)
{
    if (!path || !*path)
        return NULL;
    char *plain = path_join("/", path);
    const char *kept = loader_keep_text(loader, plain);
    loader->out_of_memory |= !plain;
    free(plain);
    return kept;
}

const char *loader_column_text(struct loader *loader, sqlite3_stmt *row, int column)
{
    return loader_keep_text(loader, (const char *)sqlite3_column_text(row, column));
}

uint32_t renumber(const renumbering *list, uint64_t id, uint32_t missing)
{
    const struct renumbered *row = vec_find_by_id(list, id);
    return row ? row->index : missing;
}

static const char *name_of_unknown(struct loader *loader, uint32_t module)
{
    char name[300];
    snprintf(name, sizeof(name), module ? "[unknown] (%.255s)" : "[unknown]",
             loader->profile->modules.items[module].name);
    return loader_keep_text(loader, name);
}

bool loader_add_cost(struct loader *loader, int64_t hits, int64_t weight, struct error *error)
{
    struct profile *profile = loader->profile;
    if (hits < 0 || weight < 0 || __builtin_add_overflow(profile->hits, hits, &profile->hits) ||
        __builtin_add_overflow(profile->weight, weight, &profile->weight))
        return loader_damaged(loader, "its counts are negative, or add up to more than 2^63",
                              error);
    return true;
}

bool loader_find_function(struct loader *loader, struct profile_function function, uint32_t *ret,
                          bool *ret_is_new)
{
    function.is_unknown |= !function.name;
    if (!function.name)
        function.name = name_of_unknown(loader, function.module);
    const uint64_t key[] = {(uintptr_t)function.name, (uintptr_t)function.decl_file,
                            (uint64_t)function.module << 32 |
                                (function.slice ?: function.decl_line)};
    uint32_t number = intern_words(&loader->function_keys, key, COUNT_OF(key), NULL, ret_is_new);
    *ret = number - 1;
    if (!number || !*ret_is_new)
        return number;
    return vec_push(&loader->profile->functions, function) &&
           vec_push(&loader->file_distances, UINT32_MAX);
}

/* A function's index follows from its key's number, so this one gets a key that nothing finds. */
bool loader_add_function(struct loader *loader, struct profile_function function, uint32_t *ret)
{
    bool is_new;
    *ret = (uint32_t)loader->profile->functions.count;
    return intern_words(&loader->function_keys, (uint64_t[]){0, *ret}, 2, NULL, &is_new) &&
           vec_push(&loader->profile->functions, function) && vec_push(&loader->file_distances, 0);
}

bool loader_add_lone_frame(struct loader *loader, struct profile_function function, uint32_t *ret)
{
    struct profile_frame frame = {.outer = NO_FRAME};
    bool is_new;
    *ret = (uint32_t)loader->profile->frames.count;
    return *ret < INT32_MAX && loader_find_function(loader, function, &frame.function, &is_new) &&
           vec_push(&loader->profile->frames, frame);
}

void loader_note_file(struct loader *loader, const struct profile_frame *frame)
{
    struct profile_function *function = &loader->profile->functions.items[frame->function];
    uint32_t *nearest = &loader->file_distances.items[frame->function];
    uint32_t distance = MIN(frame->line - function->decl_line, UINT32_MAX - 1);
    if (frame->file && !function->is_unknown && distance < *nearest) {
        *nearest = distance;
        function->file = frame->file;
    }
}
