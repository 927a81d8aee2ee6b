/* symlite_map_function() and symlite_map_check() */
#include "ext/api/map.h"
#include "ext/unwind/rule_lookup.h"

/* "clone" without underscores, and "_start" and "__clone3" with any number. */
static bool is_bottom_name(const char *name)
{
    const char *bare = name + strspn(name, "_");
    return !strcmp(name, "_start") || !strcmp(bare, "clone") || !strcmp(bare, "clone3") ||
           !strcmp(bare, "GI___clone") || !strcmp(bare, "GI___clone3");
}

enum symlite_status symlite_map_function(struct symlite_map *map, uint64_t address,
                                         struct symlite_function *ret)
{
    struct error error;
    struct code_location location;
    struct symlite_function function;
    struct found_rule found = {0};
    pthread_mutex_lock(&map->lock);
    bool ok = map_catch_up(map, &error) && map_locate(map, address, false, &location, &error) &&
              map_function_at(map, &location, &function, &error) &&
              (!location.rules.engine || rule_find(location.rules.engine, location.rules.key,
                                                   location.address, &found, &error));
    if (ok) {
        if (!function.name && found.rule)
            function.offset = location.address - found.function_start;
        function.start = function.name || found.rule ? address - function.offset : 0;
        function.is_bottom = (found.rule && rule_is_outermost(found.rule)) ||
                             (function.name && is_bottom_name(function.name));
        *ret = function;
    }
    found_rule_clear(&found);
    pthread_mutex_unlock(&map->lock);
    return ok ? SYMLITE_OK : api_fail(&error);
}

enum symlite_status symlite_map_check(struct symlite_map *map, const struct symlite_module *shown)
{
    const struct map_module *module = NULL;
    struct error error;
    pthread_mutex_lock(&map->lock);
    for (size_t i = 0; !module && i < map->modules.count; i++)
        if (&map->modules.items[i]->shown == shown)
            module = map->modules.items[i];
    bool ok =
        (module || fail(&error, FAULT_INVALID, "the module is not one that this map gave")) &&
        map_catch_up(map, &error) && map_choose_handles(map, module, &error) &&
        (!module->build->fault || fail(&error, module->build->fault, "%s", module->build->problem));
    pthread_mutex_unlock(&map->lock);
    return ok ? SYMLITE_OK : api_fail(&error);
}
