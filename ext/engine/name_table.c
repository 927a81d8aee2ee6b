#include "ext/engine/name_table.h"

#include <unistd.h>

#include "ext/engine/archive_set.h"
#include "schema/base/arena.h"
#include "schema/base/path.h"

struct name {
    const char *key;  /* a path's last component, or an id in hex */
    const char *path; /* NULL for an id */
    struct bytes id;
};

typedef VEC(struct name) sorted_names;

/* Those of one archive. */
struct name_list {
    struct arena texts;
    sorted_names paths, ids;
    uint64_t visit;
    struct stat status;
    bool lasts; /* for as long as its file has that status */
};

struct update {
    struct name_table *table;
    bool is_due; /* a file is about to be visited, with this status, and its list does not hold */
    struct stat status;
};

static void empty_list(struct name_list *list)
{
    arena_clear(&list->texts);
    free(list->paths.items);
    free(list->ids.items);
    *list = (struct name_list){0};
}

void name_table_clear(struct name_table *table)
{
    for (size_t i = 0; i < table->lists.count; i++) {
        empty_list(table->lists.items[i]);
        free(table->lists.items[i]);
    }
    free(table->lists.items);
    intern_clear(&table->archives);
}

/* NULL when memory runs out. */
static struct name_list *find_list(struct name_table *table, struct archive_ref archive)
{
    struct name_list *fresh = calloc(1, sizeof(*fresh));
    bool is_new = false;
    uint32_t number = 0;
    if (fresh && vec_reserve(&table->lists, table->lists.count + 1))
        number =
            intern_words(&table->archives, &(uint64_t){archive.is_file}, 1, archive.text, &is_new);
    if (is_new)
        table->lists.items[table->lists.count++] = fresh;
    else
        free(fresh);
    return number ? table->lists.items[number - 1] : NULL;
}

/* The file's list if that still holds, or NULL. */
static struct name_list *lasting_list(struct update *update, char *path, const struct stat *status)
{
    struct name_list *list = find_list(update->table, (struct archive_ref){true, path});
    bool holds = list && list->lasts && same_version(&list->status, status);
    update->status = *status;
    update->is_due = !holds;
    return holds ? list : NULL;
}

static bool is_unchanged(void *context, char *path, const struct stat *status)
{
    struct update *update = context;
    struct name_list *list = lasting_list(update, path, status);
    if (list)
        list->visit = update->table->visits;
    return list;
}

static const char *last_component(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool add_name(void *context, const struct build_id *id, const char *path)
{
    struct name_list *list = context;
    char hex[BUILD_ID_HEX_SIZE];
    const char *text = arena_copy(&list->texts, bytes_of_string(path ?: build_id_format(id, hex)));
    const char *data = arena_copy(&list->texts, build_id_bytes(id));
    if (!text || !data)
        return false;
    struct name name = {
        last_component(text), path ? text : NULL, {(const uint8_t *)data, id->size}};
    return vec_push(path ? &list->paths : &list->ids, name);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct name *)left)->key, ((const struct name *)right)->key);
}

/* In WAL mode, a commit leaves the file alone. */
static bool would_last(const struct update *update, const struct archive *archive)
{
    if (!update->is_due || !archive->path || !stamp_is_reliable(update->status.st_ctim))
        return false;
    return access(sqlite3_filename_wal(sqlite3_db_filename(archive->db, "main")), F_OK);
}

static bool read_list(void *context, struct archive *archive, struct error *error)
{
    struct update *update = context;
    struct name_list *list = find_list(update->table, archive_ref_of(archive));
    if (!list)
        return fail_nomem(error);
    bool lasts = would_last(update, archive);
    update->is_due = false;
    empty_list(list);
    if (!catalog_each_name(archive, add_name, list, error))
        return false;
    vec_sort(&list->paths, compare_names);
    vec_sort(&list->ids, compare_names);
    list->visit = update->table->visits;
    list->status = update->status;
    list->lasts = lasts;
    return true;
}

bool name_table_update(struct name_table *table, struct archive_set *set, struct error *error)
{
    table->visits++;
    struct update update = {.table = table};
    return archive_set_visit(set, NULL, is_unchanged, read_list, &update, error);
}

static size_t count_before(const sorted_names *names, const char *key)
{
    size_t low = 0, high = names->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(names->items[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct id_visit {
    struct update update;
    char prefix[BUILD_ID_HEX_SIZE]; /* that the id has with and without its padding */
    archive_visitor *visitor;
    void *context;
};

static bool lacks_id(void *context, char *path, const struct stat *status)
{
    struct id_visit *visit = context;
    const struct name_list *list = lasting_list(&visit->update, path, status);
    if (!list)
        return false;
    size_t next = count_before(&list->ids, visit->prefix);
    return next == list->ids.count ||
           strncmp(list->ids.items[next].key, visit->prefix, strlen(visit->prefix)) != 0;
}

static bool read_and_visit(void *context, struct archive *archive, struct error *error)
{
    struct id_visit *visit = context;
    if (would_last(&visit->update, archive) && !read_list(&visit->update, archive, error))
        visit->update.table->generation = 0;
    visit->update.is_due = false;
    return visit->visitor(visit->context, archive, error);
}

bool name_table_visit(struct name_table *table, struct archive_set *set, const struct build_id *id,
                      archive_visitor *visitor, void *context, struct error *error)
{
    if (!id || build_id_is_go(id))
        return archive_set_visit(set, id, NULL, visitor, context, error);
    struct id_visit visit = {{.table = table}, .visitor = visitor, .context = context};
    hex_format((struct bytes){id->data, MIN(id->size, build_id_unpadded_size(id))}, visit.prefix);
    return archive_set_visit(set, id, lacks_id, read_and_visit, &visit, error);
}

static bool path_fits(const char *path, enum name_kind kind, const char *text)
{
    size_t size = strlen(path), wanted = strlen(text);
    if (kind == NAME_FILE && size > wanted && path[size - wanted - 1] == '/')
        path += size - wanted;
    return !strcmp(path, text);
}

static bool match_list(const struct name_list *list, enum name_kind kind, const char *text,
                       build_ids *ret)
{
    const sorted_names *names = kind == NAME_ID_PREFIX ? &list->ids : &list->paths;
    const char *key = last_component(text);
    size_t compared = strlen(key) + (kind != NAME_ID_PREFIX);
    for (size_t i = count_before(names, key); i < names->count; i++) {
        const struct name *name = &names->items[i];
        if (strncmp(name->key, key, compared) != 0)
            break;
        if (name->path && !path_fits(name->path, kind, text))
            continue;
        struct build_id id;
        build_id_set(&id, name->id);
        if (!vec_push(ret, id))
            return false;
    }
    return true;
}

bool name_table_match(const struct name_table *table, enum name_kind kind, const char *text,
                      build_ids *ret)
{
    for (size_t i = 0; i < table->lists.count; i++) {
        const struct name_list *list = table->lists.items[i];
        if (list->visit == table->visits && !match_list(list, kind, text, ret))
            return false;
    }
    return true;
}
