#include "ext/api/map_builds.h"

#include <stdio.h>

#include "ext/engine/lookup.h"
#include "ext/query/build_names.h"
#include "ext/query/inventory.h"
#include "ext/unwind/rule_lookup.h"

/* The text is made first, so that a key is never left without one. */
const char *map_keep(struct symlite_map *map, struct bytes text)
{
    bool is_new = false;
    char *copy = vec_reserve(&map->texts, map->texts.count + 1) ? calloc(1, text.size + 1) : NULL;
    uint32_t number = copy ? intern_add(&map->text_keys, text, &is_new) : 0;
    if (is_new)
        map->texts.items[map->texts.count++] = memcpy(copy, text.data, text.size);
    else
        free(copy);
    return number ? map->texts.items[number - 1] : NULL;
}

static bool read_has_symbols(struct engine *engine, struct build *build, void *context,
                             struct error *error)
{
    (void)engine, (void)error;
    for (size_t i = 0; i < build->layer_count; i++)
        if (build->layers[i]->record.contents & (CONTENTS_SYMTAB | CONTENTS_LINES))
            *(bool *)context = true;
    return true;
}

static bool find_in_archives(struct engine *engine, const struct symlite_module *module,
                             struct map_build *build, struct error *error)
{
    struct build_id *id = &build->stored.id;
    build->in_archives = build->rules_in_archives = build->symbols_in_archives = false;
    build_id_set(id, (struct bytes){module->build_id, module->build_id_size});
    if (!module->build_id_size && module->flags & SYMLITE_UNPROVEN)
        return fail(error, FAULT_NOT_FOUND, "unknown build for %s: it has no id", module->path);
    if (!module->build_id_size && !build_name_resolve(engine, module->path, true, id, error))
        return false;
    build_key_finish(&build->stored);
    struct found_rule found = {0};
    bool ok =
        rule_find(engine, &build->stored, 0, &found, error) &&
        engine_read(engine, &build->stored, read_has_symbols, &build->symbols_in_archives, error);
    build->in_archives = ok && found.build_known;
    build->rules_in_archives = ok && found.has_eh_frame;
    found_rule_clear(&found);
    char hex[BUILD_ID_HEX_SIZE];
    return ok && (build->in_archives || fail(error, FAULT_NOT_FOUND, "missing build %s %s",
                                             build_id_format(id, hex), module->path));
}

/* Its refusal costs only this build, and its message is the thread's last. */
static bool ask_loader(struct symlite_map *map, const struct symlite_module *module,
                       struct map_build *build, enum symlite_status *ret_answer,
                       struct error *error)
{
    struct symlite *own = NULL;
    struct inventory inventory = {0};
    *ret_answer = map->loader(map->loader_context, module, &own);
    if (*ret_answer)
        return *ret_answer != SYMLITE_NOMEM || fail_nomem(error);
    bool ok =
        (!own || inventory_take(own->engine, &inventory, error)) &&
        ((inventory.entries.count == 1 &&
          build_id_parse(bytes_of_string(inventory.entries.items[0].hex_id), &build->loaded.id)) ||
         fail(error, FAULT_INVALID, "%s: the loader gave no archive of one build", module->path));
    inventory_clear(&inventory);
    build_key_finish(&build->loaded);
    if (!ok || !engine_read(own->engine, &build->loaded, read_has_symbols, &build->symbols_in_own,
                            error)) {
        symlite_close(own);
        return false;
    }
    build->own = own;
    return true;
}

/* A refusal is final, unless the process has gone. */
static bool load_if_needed(struct symlite_map *map, const struct symlite_module *module,
                           struct map_build *build, bool *ret_final, struct error *error)
{
    *ret_final = true;
    if (!map->loader || build->was_offered ||
        (build->rules_in_archives && build->symbols_in_archives))
        return true;
    enum symlite_status answer;
    if (!ask_loader(map, module, build, &answer, error))
        return false;
    build->refusal = NULL;
    if (answer) {
        build->refusal = map_keep(map, bytes_of_string(symlite_error_message()));
        if (!build->refusal)
            return fail_nomem(error);
    }
    *ret_final = build->was_offered = answer != SYMLITE_GONE;
    return true;
}

static bool explain_absence(struct map_build *build, const struct error *absence,
                            struct error *error)
{
    free(build->problem);
    build->problem = NULL;
    build->fault = build->in_archives ? FAULT_NONE : absence->fault;
    if (!build->fault)
        return true;
    const char *outcome =
        build->own ? "names and unwind rules come from the file itself" : build->refusal;
    if (asprintf(&build->problem, "%s%s%s", absence->message, outcome ? "; " : "", outcome ?: "") >=
        0)
        return true;
    build->problem = NULL;
    return fail_nomem(error);
}

bool map_choose_handles(struct symlite_map *map, const struct map_module *module,
                        struct error *error)
{
    struct map_build *build = module->build;
    if (build->generation == map->handle->engine->generation)
        return true;
    struct error absence = {0};
    if (!find_in_archives(map->handle->engine, &module->shown, build, &absence) &&
        absence.fault != FAULT_NOT_FOUND && absence.fault != FAULT_AMBIGUOUS) {
        *error = absence;
        return false;
    }
    bool is_final;
    if (!load_if_needed(map, &module->shown, build, &is_final, error) ||
        !explain_absence(build, &absence, error))
        return false;
    if (is_final)
        build->generation = map->handle->engine->generation;
    return true;
}

struct symlite *map_names_of(struct symlite_map *map, const struct map_build *build,
                             const struct build_key **ret_key)
{
    /* A stripped copy must not hide the names that the module's own file has. */
    bool is_stored = build->in_archives && (build->symbols_in_archives || !build->symbols_in_own);
    *ret_key = is_stored ? &build->stored : &build->loaded;
    return is_stored ? map->handle : build->own;
}

static struct known_build names_of(struct symlite_map *map, const struct map_build *build)
{
    struct known_build known;
    struct symlite *handle = map_names_of(map, build, &known.key);
    known.engine = handle ? handle->engine : NULL;
    return known;
}

struct known_build map_rules_of(struct symlite_map *map, const struct map_build *build)
{
    if (build->own && !build->rules_in_archives)
        return (struct known_build){build->own->engine, &build->loaded};
    return names_of(map, build);
}

bool map_locate(struct symlite_map *map, uint64_t address, bool kind_only,
                struct code_location *ret, struct error *error)
{
    const struct map_module *module = map_module_at(map, address);
    const struct symlite_region *region = map_region_at(map, address);
    bool is_code = region && region->flags & SYMLITE_EXECUTABLE;
    *ret = (struct code_location){.kind = CODE_NONE, .address = address};
    if (is_code || !map->regions.count)
        ret->kind = module ? CODE_MODULE : is_code ? CODE_ANONYMOUS : CODE_UNSURE;
    if (kind_only || !module)
        return true;
    ret->module = module;
    ret->address -= module->shown.load_bias;
    if (module->shown.flags & SYMLITE_NO_BIAS)
        ret->address = address - module->shown.start + module->shown.file_offset;
    if (module->shown.flags & SYMLITE_NO_BIAS || ret->kind != CODE_MODULE)
        return true;
    if (!map_choose_handles(map, module, error))
        return false;
    ret->names = names_of(map, module->build);
    ret->rules = map_rules_of(map, module->build);
    return true;
}

bool map_function_at(struct symlite_map *map, const struct code_location *location,
                     struct symlite_function *ret, struct error *error)
{
    *ret = (struct symlite_function){0};
    struct engine *engine = location->names.engine;
    struct answer answer = {0};
    if (engine && !lookup(engine, location->names.key, location->address, &answer, error))
        return false;
    struct text *name = answer_name(&answer);
    const struct text *shown = name ? name_shown(engine, name) : NULL;
    if (shown) {
        ret->offset = answer.function_offset;
        ret->name = map_keep(map, text_bytes(shown));
        ret->linkage_name = map_keep(map, text_bytes(name));
    }
    answer_clear(&answer);
    if (name && (!ret->name || !ret->linkage_name))
        return fail_nomem(error);
    return true;
}
