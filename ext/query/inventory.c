#include "ext/query/inventory.h"

#include "ext/engine/engine.h"
#include "schema/archive/catalog.h"
#include "schema/archive/release.h"
#include "schema/base/path.h"

static void entry_clear(struct inventory_entry *entry)
{
    free(entry->hex_id);
    free(entry->go_id);
    strings_clear(&entry->paths);
    strings_clear(&entry->labels);
}

void inventory_clear(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->entries.count; i++)
        entry_clear(&inventory->entries.items[i]);
    free(inventory->entries.items);
    strings_clear(&inventory->archives);
    *inventory = (struct inventory){.damage = inventory->damage,
                                    .lists_damaged = inventory->lists_damaged,
                                    .measures = inventory->measures};
}

static bool read_entry(struct archive *archive, const struct build_id *id, bool measures,
                       struct inventory_entry *entry, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    entry->hex_id = strdup(build_id_format(id, hex));
    if (!entry->hex_id)
        return fail_nomem(error);
    if (!catalog_paths(archive, id, &entry->paths, error) ||
        !catalog_labels(archive, id, &entry->labels, error))
        return false;
    struct build_record record;
    if (!catalog_read(archive, id, &record, error))
        return false;
    if (!record.layer_count)
        return fail(error, FAULT_CORRUPT, "%s: build %s is damaged: it is listed, but not there",
                    archive_name(archive), hex);
    if (record.go_id.size) {
        entry->go_id = strndup((const char *)record.go_id.data, record.go_id.size);
        if (!entry->go_id)
            return fail_nomem(error);
    }
    memcpy(entry->arch, record.arch, sizeof(entry->arch));
    entry->added = record.added;
    entry->total = record_total(&record);
    return !measures || release_measure(archive, &record, &entry->own_bytes, error);
}

static bool add_entry(struct inventory *inventory, struct archive *archive,
                      const struct build_id *id, struct error *error)
{
    if (!vec_push(&inventory->entries,
                  (struct inventory_entry){.archive = inventory->archives.count - 1}))
        return fail_nomem(error);
    struct inventory_entry *entry = &inventory->entries.items[inventory->entries.count - 1];
    if (read_entry(archive, id, inventory->measures, entry, error))
        return true;
    if (error->fault != FAULT_CORRUPT)
        return false;
    entry->is_damaged = true;
    if (inventory->lists_damaged)
        return true;
    entry_clear(entry);
    inventory->entries.count--;
    if (!inventory->damage)
        return false;
    return strings_add(inventory->damage, "%s", error->message) || fail_nomem(error);
}

static bool add_archive(void *context, struct archive *archive, struct error *error)
{
    struct inventory *inventory = context;
    if (!strings_add(&inventory->archives, "%s", archive_name(archive)))
        return fail_nomem(error);
    struct build_id id = {0};
    while (catalog_next(archive, &id, error)) {
        if (!id.size)
            return true;
        if (!add_entry(inventory, archive, &id, error))
            break;
    }
    return false;
}

static int compare_entries(const void *left, const void *right)
{
    const struct inventory_entry *a = left, *b = right;
    int order = strcmp(a->hex_id, b->hex_id);
    if (!order)
        order = COMPARE(a->is_damaged, b->is_damaged);
    if (!order)
        order = layer_compare(&b->total, &a->total);
    return order ? order : COMPARE(a->archive, b->archive);
}

bool inventory_take(struct engine *engine, struct inventory *inventory, struct error *error)
{
    inventory_clear(inventory);
    if (!engine_visit(engine, NULL, add_archive, inventory, error))
        return false;
    vec_sort(&inventory->entries, compare_entries);
    struct inventory_entry *entries = inventory->entries.items;
    size_t kept = 0;
    for (size_t i = 0; i < inventory->entries.count; i++) {
        if (kept && !strcmp(entries[kept - 1].hex_id, entries[i].hex_id))
            entry_clear(&entries[i]);
        else
            entries[kept++] = entries[i];
    }
    inventory->entries.count = kept;
    return true;
}

struct id_search {
    struct build_id wanted, found;
    size_t padding;
};

static bool find_id(void *context, struct archive *archive, struct error *error)
{
    struct id_search *search = context;
    struct build_record record;
    size_t padding;
    if (!catalog_find(archive, &search->wanted, &record, &padding, error))
        return false;
    if (record.layer_count && (!search->found.size || padding < search->padding)) {
        search->found = record.id;
        search->padding = padding;
    }
    return true;
}

bool inventory_find_id(struct engine *engine, const struct build_id *id, struct build_id *ret,
                       struct error *error)
{
    struct id_search search = {.wanted = *id};
    bool ok = !id->size || engine_visit(engine, id, find_id, &search, error);
    *ret = search.found;
    return ok;
}

struct name_search {
    enum catalog_match match;
    const char *text;
    build_ids ids;
    struct buffer described; /* a line for each of the ids */
};

static bool match_name(void *context, struct archive *archive, struct error *error)
{
    struct name_search *search = context;
    size_t first = search->ids.count;
    bool ok = catalog_match(archive, search->match, search->text, &search->ids, error);
    for (size_t i = first; ok && i < search->ids.count; i++) {
        if (search->described.size > sizeof(error->message))
            break;
        char hex[BUILD_ID_HEX_SIZE];
        strings paths = {0};
        ok = catalog_paths(archive, &search->ids.items[i], &paths, error);
        put_text(&search->described, "\n  ");
        put_text(&search->described, build_id_format(&search->ids.items[i], hex));
        put_text(&search->described, "  ");
        put_text(&search->described, paths.count ? paths.items[0] : "");
        strings_clear(&paths);
    }
    return ok;
}

static bool match_in_all(struct engine *engine, struct name_search *search,
                         enum catalog_match match, const char *text, struct error *error)
{
    search->match = match;
    search->text = text;
    return engine_visit(engine, NULL, match_name, search, error);
}

/* A file name and an id prefix rank alike: "add" may be either, and then neither is guessed. */
static bool match_names(struct engine *engine, const char *name, bool path_only,
                        struct name_search *search, struct error *error)
{
    char *absolute = path_absolute(name);
    bool ok = absolute ? true : fail_nomem(error);
    if (ok && (path_only || strchr(name, '/'))) {
        ok = match_in_all(engine, search, MATCH_PATH, name, error) &&
             (search->ids.count || match_in_all(engine, search, MATCH_PATH, absolute, error));
    }
    free(absolute);
    if (!ok || search->ids.count || path_only)
        return ok;
    if (!match_in_all(engine, search, MATCH_FILE_NAME, name, error))
        return false;
    const char *digits = name + (name[0] == '0' && (name[1] | 0x20) == 'x' ? 2 : 0);
    return !*digits || digits[strspn(digits, "0123456789abcdefABCDEF")] ||
           match_in_all(engine, search, MATCH_ID_PREFIX, digits, error);
}

bool inventory_resolve(struct engine *engine, const char *name, bool path_only,
                       struct build_id *ret, struct error *error)
{
    struct build_id wanted, found = {0};
    if (!path_only && name[0] != '/' && build_id_parse(bytes_of_string(name), &wanted) &&
        !inventory_find_id(engine, &wanted, &found, error))
        return false;
    if (found.size) {
        *ret = found;
        return true;
    }

    struct name_search search = {0};
    bool ok = match_names(engine, name, path_only, &search, error);
    put_u8(&search.described, 0);
    if (ok && search.described.failed)
        ok = fail_nomem(error);
    else if (ok && !search.ids.count)
        ok = fail(error, FAULT_NOT_FOUND, "unknown build '%s': no build has that %s", name,
                  path_only ? "path" : "id, path or file name");
    else if (ok && search.ids.count > 1)
        ok = fail(error, FAULT_AMBIGUOUS, "'%s' is ambiguous: it fits %zu builds:%s", name,
                  search.ids.count, search.described.data);
    else if (ok)
        *ret = search.ids.items[0];
    free(search.ids.items);
    free(search.described.data);
    return ok;
}

bool fail_unknown_build(const struct build_id *id, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    return fail(error, FAULT_NOT_FOUND, "unknown build %s: no archive holds it",
                build_id_format(id, hex));
}
