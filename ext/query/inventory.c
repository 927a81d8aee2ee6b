#include "ext/query/inventory.h"

#include "ext/engine/engine.h"
#include "schema/archive/catalog.h"
#include "schema/archive/release.h"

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
                                    .measures = inventory->measures,
                                    .labels = inventory->labels};
}

static bool is_wanted(const struct inventory *inventory, const struct inventory_entry *entry)
{
    return !inventory->labels || strings_share(inventory->labels, &entry->labels);
}

static bool read_entry(const struct inventory *inventory, struct archive *archive,
                       const struct build_id *id, struct inventory_entry *entry,
                       struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    entry->hex_id = strdup(build_id_format(id, hex));
    if (!entry->hex_id)
        return fail_nomem(error);
    if (!catalog_paths(archive, id, &entry->paths, error) ||
        !catalog_labels(archive, id, &entry->labels, error))
        return false;
    if (!is_wanted(inventory, entry))
        return true;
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
    for (size_t i = 0; i < record.layer_count; i++)
        entry->first_block = MAX(entry->first_block, record.layers[i].first_block);
    return !inventory->measures || release_measure(archive, &record, &entry->own_bytes, error);
}

static bool add_entry(struct inventory *inventory, struct archive *archive,
                      const struct build_id *id, struct error *error)
{
    if (!vec_push(&inventory->entries,
                  (struct inventory_entry){.archive = inventory->archives.count - 1}))
        return fail_nomem(error);
    struct inventory_entry *entry = &inventory->entries.items[inventory->entries.count - 1];
    entry->is_damaged = !read_entry(inventory, archive, id, entry, error);
    if (entry->is_damaged && error->fault != FAULT_CORRUPT)
        return false;
    if (entry->is_damaged ? inventory->lists_damaged : is_wanted(inventory, entry))
        return true;
    bool is_damaged = entry->is_damaged;
    entry_clear(entry);
    inventory->entries.count--;
    if (!is_damaged || !inventory->damage)
        return !is_damaged;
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

static bool take_labels(struct inventory_entry *entry, const struct inventory_entry *copy)
{
    for (size_t i = 0; i < copy->labels.count; i++)
        if (!strings_add(&entry->labels, "%s", copy->labels.items[i]))
            return false;
    strings_sort_unique(&entry->labels);
    return true;
}

static bool keep_best_copies(struct inventory *inventory, struct error *error)
{
    vec_sort(&inventory->entries, compare_entries);
    struct inventory_entry *entries = inventory->entries.items;
    size_t kept = 0;
    bool ok = true;
    for (size_t i = 0; i < inventory->entries.count; i++) {
        if (kept && !strcmp(entries[kept - 1].hex_id, entries[i].hex_id)) {
            ok &= take_labels(&entries[kept - 1], &entries[i]);
            entry_clear(&entries[i]);
        } else {
            entries[kept++] = entries[i];
        }
    }
    inventory->entries.count = kept;
    return ok || fail_nomem(error);
}

bool inventory_take(struct engine *engine, struct inventory *inventory, struct error *error)
{
    inventory_clear(inventory);
    return engine_visit(engine, NULL, add_archive, inventory, error) &&
           keep_best_copies(inventory, error);
}

struct update {
    struct inventory *inventory;
    const struct build_id *id;
};

static bool add_copy(void *context, struct archive *archive, struct error *error)
{
    const struct update *update = context;
    struct build_record record;
    if (!catalog_read(archive, update->id, &record, error))
        return false;
    if (!record.layer_count)
        return true;
    if (!strings_add(&update->inventory->archives, "%s", archive_name(archive)))
        return fail_nomem(error);
    return add_entry(update->inventory, archive, update->id, error);
}

bool inventory_update(struct engine *engine, struct inventory *inventory, const struct build_id *id,
                      struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    build_id_format(id, hex);
    struct inventory_entry *entries = inventory->entries.items;
    for (size_t i = 0; i < inventory->entries.count; i++) {
        if (strcmp(entries[i].hex_id, hex) != 0)
            continue;
        entry_clear(&entries[i]);
        entries[i] = entries[--inventory->entries.count];
        break;
    }
    return engine_visit(engine, id, add_copy, &(struct update){inventory, id}, error) &&
           keep_best_copies(inventory, error);
}
