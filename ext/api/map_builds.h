/* From a map's modules to their builds, rules and names. All of this needs the map's lock. */
#pragma once

#include "ext/api/map_state.h"

/* A copy that lasts as long as the map; NULL when memory runs out. */
const char *map_keep(struct symlite_map *map, struct bytes text);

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
