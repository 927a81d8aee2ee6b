#include "ext/api/map.h"

#include "ext/api/map_bias.h"
#include "ext/query/archives.h"

enum symlite_status symlite_map_create(const char *path, const struct symlite_options *options,
                                       struct symlite_map **ret)
{
    struct symlite_map *map = malloc(sizeof(*map));
    if (!map)
        return symlite_fail(SYMLITE_NOMEM, "out of memory");
    *map = (struct symlite_map){PTHREAD_MUTEX_INITIALIZER, .references = 1};
    enum symlite_status status = symlite_open(path, options, &map->handle);
    if (status) {
        free(map);
        return status;
    }
    archives_watch_lazily(map->handle->engine);
    *ret = map;
    return SYMLITE_OK;
}

struct symlite *map_handle(const struct symlite_map *map)
{
    return map->handle;
}

void symlite_map_destroy(struct symlite_map *map)
{
    if (!map || atomic_fetch_sub(&map->references, 1) > 1)
        return;
    for (size_t i = 0; i < map->modules.count; i++)
        free(map->modules.items[i]);
    for (size_t i = 0; i < map->builds.count; i++) {
        symlite_close(map->builds.items[i]->own);
        free(map->builds.items[i]->problem);
        free(map->builds.items[i]);
    }
    symlite_close(map->handle);
    intern_clear(&map->module_keys);
    intern_clear(&map->build_keys);
    intern_clear(&map->text_keys);
    strings_clear(&map->texts);
    free(map->modules.items);
    free(map->builds.items);
    free(map->entries.items);
    free(map->regions.items);
    free(map);
}

void symlite_map_set_loader(struct symlite_map *map, symlite_loader *loader, void *context)
{
    pthread_mutex_lock(&map->lock);
    map->loader = loader;
    map->loader_context = context;
    pthread_mutex_unlock(&map->lock);
}

/* In both sets, the item is made first, so that a key is never left without one. */
static struct map_build *keep_build(struct symlite_map *map, const struct symlite_module *module)
{
    const uint64_t key[] = {(uintptr_t)module->build_id,
                            module->build_id ? 0 : (uintptr_t)module->path,
                            module->flags & SYMLITE_UNPROVEN};
    bool is_new = false;
    struct map_build *build =
        vec_reserve(&map->builds, map->builds.count + 1) ? calloc(1, sizeof(*build)) : NULL;
    uint32_t number = build ? intern_words(&map->build_keys, key, COUNT_OF(key), NULL, &is_new) : 0;
    if (is_new)
        map->builds.items[map->builds.count++] = build;
    else
        free(build);
    return number ? map->builds.items[number - 1] : NULL;
}

static const struct symlite_region *region_at(const struct symlite_region *regions, size_t count,
                                              uint64_t address)
{
    for (size_t i = 0; i < count; i++)
        if (address >= regions[i].start && address < regions[i].end)
            return &regions[i];
    return NULL;
}

static bool keep_module(struct symlite_map *map, const struct symlite_module *given,
                        const struct symlite_region *regions, size_t region_count,
                        struct map_entry *ret, struct error *error)
{
    if (!given->path || given->start >= given->end || given->build_id_size > BUILD_ID_MAX_SIZE ||
        (given->build_id_size && !given->build_id) ||
        given->flags & ~(SYMLITE_DELETED | SYMLITE_NO_BIAS | SYMLITE_UNPROVEN))
        return fail(error, FAULT_INVALID,
                    "a module has no path, an empty range, a bad id or an unknown flag");
    struct map_module module = {*given, NULL};
    struct symlite_module *shown = &module.shown;
    struct bytes id = {given->build_id, given->build_id_size};
    shown->path = map_keep(map, bytes_of_string(given->path));
    shown->build_id = id.size ? (const uint8_t *)map_keep(map, id) : NULL;
    if (!shown->path || (id.size && !shown->build_id) || !(module.build = keep_build(map, shown)))
        return fail_nomem(error);
    if (shown->flags & SYMLITE_NO_BIAS) {
        shown->load_bias = 0;
        if (!map_find_bias(map, &module, region_at(regions, region_count, shown->start), error))
            return false;
    }
    const uint64_t key[] = {
        (uintptr_t)shown->path, (uintptr_t)shown->build_id, shown->start, shown->end,
        shown->file_offset,     shown->load_bias,           shown->flags};
    bool is_new = false;
    struct map_module *copy =
        vec_reserve(&map->modules, map->modules.count + 1) ? malloc(sizeof(*copy)) : NULL;
    uint32_t number = copy ? intern_words(&map->module_keys, key, COUNT_OF(key), NULL, &is_new) : 0;
    if (is_new)
        map->modules.items[map->modules.count++] = memcpy(copy, &module, sizeof(module));
    else
        free(copy);
    *ret =
        (struct map_entry){given->start, .module = number ? map->modules.items[number - 1] : NULL};
    return number || fail_nomem(error);
}

bool map_catch_up(struct symlite_map *map, struct error *error)
{
    engine_begin(map->handle->engine);
    if (map->bias_generation == map->handle->engine->generation)
        return true;
    /* A module never changes, so one whose bias can now be found gives way to another. */
    for (size_t i = 0; i < map->entries.count; i++) {
        const struct symlite_module *module = &map->entries.items[i].module->shown;
        if (!(module->flags & SYMLITE_NO_BIAS))
            continue;
        struct map_entry entry;
        if (!keep_module(map, module, map->regions.items, map->regions.count, &entry, error))
            return false;
        map->entries.items[i].module = entry.module;
    }
    map->bias_generation = map->handle->engine->generation;
    return true;
}

/* Entries and regions both begin with their start. */
static int compare_starts(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool nest_entries(struct map_entry *entries, size_t count, struct error *error)
{
    for (size_t i = 1; i < count; i++) {
        const struct symlite_module *inner = &entries[i].module->shown;
        size_t around = i;
        while (around && inner->start >= entries[around - 1].module->shown.end)
            around = entries[around - 1].around;
        const struct symlite_module *outer = around ? &entries[around - 1].module->shown : NULL;
        if (outer && (inner->start == outer->start || inner->end > outer->end))
            return fail(error, FAULT_INVALID, "the modules %s and %s overlap", outer->path,
                        inner->path);
        entries[i].around = around;
    }
    return true;
}

static bool check_regions(const struct symlite_region *regions, size_t region_count,
                          struct error *error)
{
    for (size_t i = 0; i < region_count; i++)
        if (regions[i].start >= regions[i].end || (i && regions[i].start < regions[i - 1].end))
            return fail(error, FAULT_INVALID, "the region at 0x%llx is empty, or overlaps another",
                        (unsigned long long)regions[i].start);
    return true;
}

enum symlite_status symlite_map_set(struct symlite_map *map, const struct symlite_module *modules,
                                    size_t module_count, const struct symlite_region *regions,
                                    size_t region_count)
{
    if ((module_count && !modules) || (region_count && !regions))
        return symlite_fail(SYMLITE_INVALID, "the modules or the regions are NULL");
    for (size_t i = 0; i < region_count; i++)
        if (regions[i].flags & ~(SYMLITE_EXECUTABLE | SYMLITE_FOREIGN))
            return symlite_fail(SYMLITE_INVALID, "a region has an unknown flag");
    struct error error;
    struct map_entry *entries = array_create(module_count, sizeof(*entries));
    struct symlite_region *copies = array_create(region_count, sizeof(*copies));
    bool ok = (entries && copies) || fail_nomem(&error);
    pthread_mutex_lock(&map->lock);
    engine_begin(map->handle->engine);
    for (size_t i = 0; ok && i < module_count; i++)
        ok = keep_module(map, &modules[i], regions, region_count, &entries[i], &error);
    for (size_t i = 0; ok && i < region_count; i++)
        copies[i] = regions[i];
    if (ok) {
        qsort(entries, module_count, sizeof(*entries), compare_starts);
        qsort(copies, region_count, sizeof(*copies), compare_starts);
        ok = nest_entries(entries, module_count, &error) &&
             check_regions(copies, region_count, &error);
    }
    free(ok ? map->entries.items : entries);
    free(ok ? map->regions.items : copies);
    if (ok) {
        map->entries = (__typeof__(map->entries)){entries, module_count, module_count};
        map->regions = (__typeof__(map->regions)){copies, region_count, region_count};
        map->bias_generation = map->handle->engine->generation;
    }
    pthread_mutex_unlock(&map->lock);
    return ok ? SYMLITE_OK : api_fail(&error);
}

const struct symlite_module *symlite_map_module(struct symlite_map *map, size_t index)
{
    pthread_mutex_lock(&map->lock);
    const struct symlite_module *module =
        index < map->entries.count ? &map->entries.items[index].module->shown : NULL;
    pthread_mutex_unlock(&map->lock);
    return module;
}

const struct symlite_module *symlite_map_find(struct symlite_map *map, uint64_t address)
{
    pthread_mutex_lock(&map->lock);
    const struct map_module *module = map_module_at(map, address);
    pthread_mutex_unlock(&map->lock);
    return module ? &module->shown : NULL;
}

int symlite_map_is_mapped(struct symlite_map *map, uint64_t address)
{
    pthread_mutex_lock(&map->lock);
    bool is_mapped = map->regions.count ? map_region_at(map, address) != NULL
                                        : map_module_at(map, address) != NULL;
    pthread_mutex_unlock(&map->lock);
    return is_mapped;
}
