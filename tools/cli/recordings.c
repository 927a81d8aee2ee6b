#include "tools/cli/recordings.h"

#include <sys/stat.h>

#include "ext/api/handle.h"
#include "ext/inventory.h"
#include "schema/catalog.h"
#include "tools/report/archive.h"
#include "tools/status.h"

void recordings_option(struct recordings *recordings, const struct verb *verb, int option)
{
    if (option == 'x') {
        recordings->exe = optarg;
    } else if (option == 'D') {
        recordings->options.jit_directory = optarg;
    } else {
        const char *equals = strrchr(optarg, '=');
        if (!equals || equals == optarg || !equals[1])
            usage_error(verb, "write --module PATH=BUILD, not '%s'", optarg);
        need_memory(vec_push(&recordings->module_options, optarg));
    }
}

static bool find_build(struct recordings *recordings, const char *name, struct build_id *ret,
                       struct error *error)
{
    if (inventory_resolve(recordings->handle->engine, name, false, ret, error))
        return true;
    if (error->fault == FAULT_NOT_FOUND || error->fault == FAULT_AMBIGUOUS)
        error_prefix(error, "%s", recordings->archive);
    return false;
}

static bool add_exe_paths(void *context, struct archive *archive, struct error *error)
{
    struct recordings *recordings = context;
    return catalog_paths(archive, &recordings->options.exe, &recordings->exe_paths, error);
}

bool recordings_open(struct recordings *recordings, const char *archive, struct error *error)
{
    struct import_options *options = &recordings->options;
    struct symlite_options only = {sizeof(only), .flags = SYMLITE_IGNORE_PATH};
    if (!succeeded(symlite_open(archive, &only, &recordings->handle), error))
        return false;
    struct stat directory;
    if (options->jit_directory &&
        (stat(options->jit_directory, &directory) || !S_ISDIR(directory.st_mode)))
        return fail(error, FAULT_INVALID, "--jit-dir %s: no such directory",
                    options->jit_directory);
    recordings->archive = archive;
    options->builds = builds_of(recordings->handle);
    options->warn = say_warning;
    for (size_t i = 0; i < recordings->module_options.count; i++) {
        const char *text = recordings->module_options.items[i], *equals = strrchr(text, '=');
        struct module_choice choice = {0};
        if (!find_build(recordings, equals + 1, &choice.id, error))
            return false;
        need_memory(vec_push(&options->modules, choice));
        options->modules.items[i].path = strndup(text, (size_t)(equals - text));
        need_memory(options->modules.items[i].path);
    }
    if (!recordings->exe)
        return true;
    if (!find_build(recordings, recordings->exe, &options->exe, error) ||
        !engine_visit(recordings->handle->engine, &options->exe, add_exe_paths, recordings, error))
        return false;
    options->exe_name =
        recordings->exe_paths.count ? recordings->exe_paths.items[0] : recordings->exe;
    return true;
}

void recordings_close(struct recordings *recordings, bool warn_of_unused)
{
    for (size_t i = 0; i < recordings->options.modules.count; i++) {
        struct module_choice *choice = &recordings->options.modules.items[i];
        if (warn_of_unused && !choice->used)
            say("warning: --module %s: no module of the recording has that path", choice->path);
        free(choice->path);
    }
    free(recordings->options.modules.items);
    free(recordings->module_options.items);
    strings_clear(&recordings->exe_paths);
    symlite_close(recordings->handle);
}

int64_t unresolved_hits(const struct profile *profile)
{
    int64_t hits = 0;
    for (size_t i = 0; i < profile->modules.count; i++)
        hits += profile->modules.items[i].unknown_hits;
    return hits;
}

static int compare_modules(const void *left, const void *right)
{
    const struct profile_module *a = left, *b = right;
    return COMPARE(b->unknown_hits, a->unknown_hits) ?: strcmp(a->path, b->path);
}

static void say_missing(const struct profile_module *module, const char *noun)
{
    long long hits = module->unknown_hits;
    if (!module->is_missing)
        say("the archive has only the debug file of %s %s (%lld %s): ingest the binary too",
            module->build_id, module->path, hits, noun);
    else if (module->build_id)
        say("missing build %s %s (%lld %s)", module->build_id, module->path, hits, noun);
    else
        say("missing build for %s (%lld %s): it has no id, and the archive has no such path; "
            "ingest it, or give --module PATH=BUILD",
            module->path, hits, noun);
}

void say_summary(const char *name, const struct profile *profile, uint64_t lost)
{
    const char *noun = profile->has_ranges ? "executed ranges" : "samples";
    int64_t unresolved = unresolved_hits(profile);
    say("%s: %lld %s, %.2f%% unresolved (%lld)", name, (long long)profile->hits, noun,
        100 * (double)unresolved / (double)MAX(profile->hits, 1), (long long)unresolved);
    if (lost)
        say("warning: %s: the recorder lost %llu more", name, (unsigned long long)lost);
    VEC(struct profile_module) wanted = {0};
    for (size_t i = 0; i < profile->modules.count; i++)
        if (module_is_wanted(&profile->modules.items[i]))
            need_memory(vec_push(&wanted, profile->modules.items[i]));
    vec_sort(&wanted, compare_modules);
    for (size_t i = 0; i < wanted.count; i++)
        say_missing(&wanted.items[i], noun);
    free(wanted.items);
}
