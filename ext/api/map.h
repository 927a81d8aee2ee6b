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

/* The rest needs the lock. */

/* A copy that lasts as long as the map; NULL when memory runs out. */
const char *map_keep(struct symlite_map *map, struct bytes text);

/* At the start of a call: notice what has been ingested since the last. */
bool map_catch_up(struct symlite_map *map, struct error *error);

/* An unwind_target's locate(). */
bool map_locate(struct symlite_map *map, uint64_t address, bool kind_only,
                struct code_location *ret, struct error *error);

/* The handle that has a chosen build's names, or NULL, and its key there. */
struct symlite *map_names_of(struct symlite_map *map, const struct map_build *build,
                             const struct build_key **ret_key);

/* Where a chosen build's unwind rules are. */
struct known_build map_rules_of(struct symlite_map *map, const struct map_build *build);

/* The function at a location, with its start left 0. */
bool map_function_at(struct symlite_map *map, const struct code_location *location,
                     struct symlite_function *ret, struct error *error);

/* Find a module's build in the archives, and ask the loader for what they lack. */
bool map_choose_handles(struct symlite_map *map, const struct map_module *module,
                        struct error *error);

/* Set the bias of a module that has none, if its build's segments give it. `region` holds its
 * start, or is NULL. */
bool map_find_bias(struct symlite_map *map, struct map_module *module,
                   const struct symlite_region *region, struct error *error);
