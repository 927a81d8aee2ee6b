/* A recording's modules, and the builds that they stand for. */
#include "ingest/traces/writer.h"

static bool add_module(struct trace *trace, const char *path, const struct build_id *id,
                       const char *matched_by, uint32_t *ret, struct error *error)
{
    struct module module = {.id = *id, .matched_by = matched_by};
    build_id_format(id, module.hex);
    strings key = {0};
    bool is_new = false;
    if (strings_add(&key, "%s %s %s", matched_by ?: "", module.hex, path))
        *ret = intern_add(&trace->keys[TABLE_MODULES], bytes_of_string(key.items[0]), &is_new);
    bool ok = key.count && *ret;
    strings_clear(&key);
    if (!ok || !is_new)
        return ok || fail_nomem(error);
    if ((module.path = strdup(path)) && vec_push(&trace->modules, module))
        return true;
    free(module.path);
    return fail_nomem(error);
}

bool trace_module(struct trace *trace, const char *path, struct bytes id, uint32_t *ret,
                  struct error *error)
{
    struct build_id given;
    build_id_set(&given, id);
    if (given.size && build_id_unpadded_size(&given) == 1 && !given.data[0])
        given.size = 0;
    return add_module(trace, path, &given, given.size ? "id" : NULL, ret, error);
}

bool trace_anonymous_module(struct trace *trace, const char *name, uint32_t *ret,
                            struct error *error)
{
    if (!add_module(trace, name, &(struct build_id){0}, "anonymous", ret, error))
        return false;
    trace->modules.items[*ret - 1].is_matched = true;
    return true;
}

bool trace_exe_module(struct trace *trace, uint32_t *ret, struct error *error)
{
    const struct import_options *options = trace->options;
    *ret = 0;
    return !options->exe.size ||
           add_module(trace, options->exe_name, &options->exe, "option", ret, error);
}

static bool ends_with_components(const char *path, const char *end)
{
    size_t size = strlen(path), end_size = strlen(end);
    return size >= end_size && !strcmp(path + size - end_size, end) &&
           (size == end_size || (end[0] != '/' && path[size - end_size - 1] == '/'));
}

/* The longest that fits. */
static struct module_choice *find_choice(const struct trace *trace, const char *path)
{
    struct module_choice *best = NULL;
    for (size_t i = 0; i < trace->options->modules.count; i++) {
        struct module_choice *choice = &trace->options->modules.items[i];
        if (ends_with_components(path, choice->path) &&
            (!best || strlen(choice->path) >= strlen(best->path)))
            best = choice;
    }
    return best;
}

static bool match_without_id(struct trace *trace, struct module *module,
                             const struct module_choice *choice, struct error *error)
{
    const struct trace_builds *builds = &trace->options->builds;
    if (choice) {
        module->id = choice->id;
    } else if (!builds->find_path(builds->context, module->path, &module->id, error)) {
        if (error->fault == FAULT_AMBIGUOUS)
            error_prefix(error, "a module has no build id; choose one with --module PATH=BUILD");
        return false;
    }
    module->in_archive = module->id.size;
    if (module->in_archive)
        module->matched_by = choice ? "option" : "path";
    return true;
}

bool module_match(struct trace *trace, struct module *module, bool lenient, struct error *error)
{
    if (module->is_matched)
        return true;
    const struct trace_builds *builds = &trace->options->builds;
    struct module_choice *choice = find_choice(trace, module->path);
    if (choice)
        choice->used = true;
    if (!(module->id.size
              ? builds->find_id(builds->context, &module->id, &module->in_archive, error)
              : match_without_id(trace, module, choice, error)))
        return lenient && error->fault == FAULT_AMBIGUOUS;
    build_id_format(&module->id, module->hex);
    if (choice && !bytes_equal(build_id_bytes(&choice->id), build_id_bytes(&module->id)))
        trace_warn(trace, "--module is not applied to %s: the recording says that it is build %s",
                   module->path, module->hex);
    module->is_matched = true;
    return true;
}

bool trace_module_build(struct trace *trace, uint32_t number, const struct build_id **ret,
                        struct error *error)
{
    *ret = NULL;
    if (!number)
        return true;
    struct module *module = &trace->modules.items[number - 1];
    if (!module_match(trace, module, false, error))
        return false;
    if (module->in_archive)
        *ret = &module->id;
    return true;
}

const struct trace_builds *trace_archive(const struct trace *trace)
{
    return &trace->options->builds;
}
