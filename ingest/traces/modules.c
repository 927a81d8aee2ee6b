#include "ingest/traces/modules.h"

#include "ingest/traces/writer.h"

static struct module *module_at(const struct trace *trace, uint32_t number)
{
    return &trace->modules.items[number - 1];
}

/* Files without an id that had one path in turn are different modules. */
static bool add_module(struct trace *trace, struct module module, uint32_t *ret,
                       struct error *error)
{
    const struct module_clues *clues = &module.clues;
    uint64_t words[] = {module.is_anonymous, module.choice.evidence, 0, 0, 0};
    if (!clues->id.size || clues->id_is_by_path) {
        words[2] = clues->device;
        words[3] = clues->inode;
        words[4] = clues->generation;
    }
    strings key = {0};
    if (!strings_add(&key, "%s %s", build_id_format(&clues->id, module.hex), clues->path))
        return fail_nomem(error);
    bool is_new;
    *ret = intern_words(&trace->keys[TABLE_MODULES], words, COUNT_OF(words), key.items[0], &is_new);
    strings_clear(&key);
    if (!*ret)
        return fail_nomem(error);
    if (!is_new)
        return true;
    char *path = strdup(clues->path);
    module.clues.path = path;
    module.clues.recorder = &trace->recorder;
    if (path && vec_push(&trace->modules, module))
        return true;
    free(path);
    return fail_nomem(error);
}

bool trace_module(struct trace *trace, const struct module_clues *clues, uint32_t *ret,
                  struct error *error)
{
    struct module module = {.clues = *clues};
    struct build_id *id = &module.clues.id;
    if (id->size && build_id_unpadded_size(id) == 1 && !id->data[0])
        id->size = 0;
    return add_module(trace, module, ret, error);
}

bool trace_anonymous_module(struct trace *trace, const char *name, uint32_t *ret,
                            struct error *error)
{
    struct module module = {.clues.path = name, .is_anonymous = true, .is_matched = true};
    return add_module(trace, module, ret, error);
}

bool trace_exe_module(struct trace *trace, uint32_t *ret, struct error *error)
{
    const struct import_options *options = trace->options;
    *ret = 0;
    if (!options->exe.size)
        return true;
    struct module module = {.clues = {.path = options->exe_name, .id = options->exe},
                            .choice = {options->exe, EVIDENCE_OPTION, true},
                            .is_matched = true};
    return add_module(trace, module, ret, error);
}

bool trace_module_name(struct trace *trace, uint32_t number, struct named_offset named,
                       struct error *error)
{
    struct module *module = module_at(trace, number);
    return module->clues.id.size || vec_push(&module->names, named) || fail_nomem(error);
}

const struct module_clues *trace_module_clues(const struct trace *trace, uint32_t number)
{
    return &module_at(trace, number)->clues;
}

struct recorder *trace_recorder(struct trace *trace)
{
    return &trace->recorder;
}

static bool recall_proof(const struct trace *trace, struct module *module, struct error *error)
{
    const struct trace_builds *builds = &trace->options->builds;
    for (size_t i = 0; i < trace->proven.count; i++) {
        const struct proven_module *proven = &trace->proven.items[i];
        if (strcmp(proven->path, module->clues.path) != 0)
            continue;
        struct module_clues clues = {module->clues.kind, proven->path, proven->id,
                                     .recorder = &trace->recorder};
        if (!builds->choose(builds->context, &clues, &module->names, true, &module->choice, error))
            return false;
        module->choice.evidence = EVIDENCE_FILE;
    }
    return true;
}

static bool module_match(struct trace *trace, struct module *module, bool has_frames,
                         struct error *error)
{
    if (module->is_matched)
        return true;
    const struct trace_builds *builds = &trace->options->builds;
    if (!has_frames)
        module->names.count = 0; /* the reading is over, and their texts are gone */
    if (!builds->choose(builds->context, &module->clues, &module->names, has_frames,
                        &module->choice, error))
        return false;
    enum evidence evidence = module->choice.evidence;
    if ((!evidence || evidence == EVIDENCE_PATH) && !recall_proof(trace, module, error))
        return false;
    build_id_format(&module->choice.id, module->hex);
    module->is_matched = true;
    return true;
}

static const char *module_evidence(const struct module *module)
{
    static const char *const words[] = {[EVIDENCE_ID] = "id",
                                        [EVIDENCE_FILE] = "file",
                                        [EVIDENCE_FRAMES] = "frames",
                                        [EVIDENCE_OPTION] = "option",
                                        [EVIDENCE_PATH] = "path"};
    return module->is_anonymous ? "anonymous" : words[module->choice.evidence];
}

bool trace_module_build(struct trace *trace, uint32_t number, const struct build_id **ret,
                        struct error *error)
{
    *ret = NULL;
    if (!number)
        return true;
    struct module *module = module_at(trace, number);
    if (!module_match(trace, module, true, error))
        return false;
    if (module->choice.is_stored)
        *ret = &module->choice.id;
    return true;
}

bool trace_module_finish(struct trace *trace, uint32_t number, const char **ret_evidence,
                         struct error *error)
{
    struct module *module = module_at(trace, number);
    if (!module_match(trace, module, false, error))
        return false;
    *ret_evidence = module_evidence(module);
    return true;
}

const struct trace_builds *trace_archive(const struct trace *trace)
{
    return &trace->options->builds;
}
