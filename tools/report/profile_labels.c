#include "tools/report/profile_labels.h"

#include "schema/traces/trace_tables.h"

/* Whether the query gives a row. */
static bool has_row(sqlite3 *db, const char *sql, bool *ret, struct error *error)
{
    sqlite3_stmt *query = trace_db_prepare(db, sql, error);
    int code = query ? sqlite3_step(query) : SQLITE_ERROR;
    *ret = code == SQLITE_ROW;
    bool ok = query && (*ret || code == SQLITE_DONE || trace_db_failed(db, error));
    sqlite3_finalize(query);
    return ok;
}

bool labels_prepare(struct loader *loader, sqlite3_stmt **ret, struct error *error)
{
    sqlite3 *db = loader->source.db;
    bool has_any;
    if (!has_row(db, "SELECT 1 FROM trace_meta WHERE key = 'format' AND value + 0 > 1", &has_any,
                 error) ||
        (has_any && !has_row(db, "SELECT 1 FROM sample_labels", &has_any, error)))
        return false;
    return !has_any || (*ret = trace_db_prepare(db,
                                                "SELECT ifnull(key, ''), value, unit FROM "
                                                "sample_labels WHERE sample_id = ?1 ORDER BY id",
                                                error));
}

static bool add_stored(struct loader *loader, sqlite3_stmt *query, int64_t sample,
                       struct error *error)
{
    sqlite3_bind_int64(query, 1, sample);
    int code;
    while ((code = sqlite3_step(query)) == SQLITE_ROW) {
        bool is_number = sqlite3_column_type(query, 1) == SQLITE_INTEGER;
        struct profile_label label = {loader_column_text(loader, query, 0),
                                      is_number ? NULL : loader_column_text(loader, query, 1),
                                      loader_column_text(loader, query, 2),
                                      is_number ? sqlite3_column_int64(query, 1) : 0};
        loader->out_of_memory |= !vec_push(&loader->profile->labels, label);
    }
    bool ok = code == SQLITE_DONE || trace_db_failed(loader->source.db, error);
    sqlite3_reset(query);
    return ok;
}

/* A pprof profile's own labels are where its threads came from. */
static void add_unless_stored(struct loader *loader, size_t first, struct profile_label label)
{
    struct profile *profile = loader->profile;
    for (size_t i = first; i < profile->labels.count; i++)
        if (!strncmp(profile->labels.items[i].key, label.key, strlen(label.key)))
            return;
    loader->out_of_memory |= (label.text || label.number > 0) && !vec_push(&profile->labels, label);
}

bool labels_find(struct loader *loader, sqlite3_stmt *query, int64_t sample,
                 const struct task_names *names, uint32_t *ret, struct error *error)
{
    struct profile *profile = loader->profile;
    size_t first = profile->labels.count;
    if (query && !add_stored(loader, query, sample, error))
        return false;
    add_unless_stored(loader, first, (struct profile_label){"pid", .number = names->pid});
    add_unless_stored(loader, first, (struct profile_label){"tid", .number = names->tid});
    add_unless_stored(loader, first, (struct profile_label){"thread", .text = names->thread});
    *ret = 0;
    if (profile->labels.count == first)
        return true;
    bool is_new;
    struct bytes set = {(const uint8_t *)(profile->labels.items + first),
                        (profile->labels.count - first) * sizeof(struct profile_label)};
    if (!(*ret = intern_add(&loader->label_keys, set, &is_new)))
        return fail_nomem(error);
    if (!is_new)
        profile->labels.count = first;
    return !is_new || vec_push(&profile->label_ends, profile->labels.count) || fail_nomem(error);
}
