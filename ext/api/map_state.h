/* What a `struct symlite_map` is. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "ext/api/handle.h"
#include "ext/unwind/unwinder.h"
#include "schema/base/intern.h"

/* Where the answers for one build come from. It is chosen when it is first needed, and
 * again after the archives have changed. */
struct map_build {
    uint64_t generation;             /* the engine's, when it was chosen */
    bool was_offered;                /* to the loader, which is asked only once */
    const char *refusal;             /* the loader's, or NULL */
    struct build_key stored, loaded; /* its ids in the archives, and in `own` */
    bool in_archives, rules_in_archives, symbols_in_archives, symbols_in_own;
    struct symlite *own; /* from the loader, or NULL */
    enum fault fault;    /* why the archives have none, and `problem` in words */
    char *problem;
};

struct map_module {
    struct symlite_module shown; /* first, so that either pointer gives the other */
    struct map_build *build;
};

struct map_entry {
    uint64_t start;
    struct map_module *module;
    size_t around; /* the number, from 1, of the entry in whose gap it lies; or 0 */
};

struct symlite_map {
    pthread_mutex_t lock;
    atomic_size_t references; /* the user's, and one for each backtrace */
    struct symlite *handle;
    uint64_t bias_generation; /* when the modules that lack a bias were last given a try */
    symlite_loader *loader;
    void *loader_context;
    VEC(struct map_entry) entries;
    VEC(struct symlite_region) regions;

    /* All that it has ever given out, by the numbers of their keys. */
    struct intern module_keys, build_keys, text_keys;
    VEC(struct map_module *) modules;
    VEC(struct map_build *) builds;
    strings texts;
};

/* Each gives the one that holds an address, or NULL. */
static inline const struct symlite_region *map_region_at(const struct symlite_map *map,
                                                         uint64_t address)
{
    size_t count = vec_count_up_to(&map->regions, address);
    return count && address < map->regions.items[count - 1].end ? &map->regions.items[count - 1]
                                                                : NULL;
}

static inline const struct map_module *map_module_at(const struct symlite_map *map,
                                                     uint64_t address)
{
    const struct symlite_region *region = map_region_at(map, address);
    if (region && region->flags & SYMLITE_FOREIGN)
        return NULL;
    size_t number = vec_count_up_to(&map->entries, address);
    while (number && address >= map->entries.items[number - 1].module->shown.end)
        number = map->entries.items[number - 1].around;
    return number ? map->entries.items[number - 1].module : NULL;
}
