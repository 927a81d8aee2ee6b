#include "tools/cli/recordings.h"

#include "ingest/traces/kernel.h"
#include "tools/builds/named.h"
#include "tools/builds/supply.h"
#include "tools/cli/core_import.h"
#include "tools/cli/outputs.h"
#include "tools/cli/processes.h"
#include "tools/import/trace_builds.h"

void recordings_option(struct recordings *recordings, const struct verb *verb, int option)
{
    if (option == 'x')
        recordings->exe = optarg;
    else if (option == 'D')
        recordings->options.jit_directory = optarg;
    else if (option == 'U')
        recordings->options.is_unchained = true;
    else
        finder_flags_option(&recordings->finder_flags, verb, option);
}

static bool add_exe_paths(void *context, struct archive *archive, struct error *error)
{
    struct recordings *recordings = context;
    return catalog_paths(archive, &recordings->options.exe, &recordings->exe_paths, error);
}

static bool find_exe(struct recordings *recordings, struct error *error)
{
    struct finder *finder = &recordings->finder_flags.finder;
    struct import_options *options = &recordings->options;
    struct build_id named;
    if (!finder_resolve(finder, recordings->exe, &named, error) ||
        !supply_build(finder, &(struct module_clues){.path = ""}, &named, &options->exe, error))
        return false;
    if (!options->exe.size)
        return fail(error, FAULT_NOT_FOUND, "--exe %s: no such build was found", recordings->exe);
    if (!archives_visit(finder->handle->engine, &options->exe, add_exe_paths, recordings, error))
        return false;
    options->exe_name =
        recordings->exe_paths.count ? recordings->exe_paths.items[0] : recordings->exe;
    return true;
}

bool recordings_open(struct recordings *recordings, const char *archive, struct error *error)
{
    struct import_options *options = &recordings->options;
    if (!finder_flags_open(&recordings->finder_flags, archive, error))
        return false;
    struct stat directory;
    if (options->jit_directory &&
        (stat(options->jit_directory, &directory) || !S_ISDIR(directory.st_mode)))
        return fail(error, FAULT_INVALID, "--jit-dir %s: no such directory",
                    options->jit_directory);
    options->builds = builds_of(&recordings->finder_flags.finder);
    options->warn = say_warning;
    options->opened = note_input;
    if (!finder_flags_take_names(&recordings->finder_flags, error))
        return false;
    return !recordings->exe || find_exe(recordings, error);
}

bool recordings_import(struct recordings *recordings, sqlite3 *db, const char *path,
                       struct import_result *ret, struct error *error)
{
    struct stat status;
    if (strcmp(path, "-") != 0 && !stat(path, &status) && S_ISREG(status.st_mode) &&
        is_core_dump(path))
        return core_import(db, path, &recordings->finder_flags.finder, &recordings->options, ret,
                           error);
    return trace_import(db, path, &recordings->options, ret, error);
}

void recordings_close(struct recordings *recordings, bool warn_of_unused)
{
    finder_flags_close(&recordings->finder_flags, warn_of_unused ? "recording" : NULL);
    strings_clear(&recordings->exe_paths);
}

struct module_clues clues_of_path(const char *path)
{
    struct module_clues clues = {.path = path};
    if (!strcmp(path, KERNEL_NAME))
        clues.kind = MODULE_KERNEL;
    else if (strncmp(path, "[vdso", strlen("[vdso")) != 0 && is_kernel_module(path))
        clues.kind = MODULE_OF_KERNEL;
    return clues;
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

static void say_missing(struct finder *finder, const struct profile_module *module,
                        const char *noun, bool is_stored)
{
    char count[64];
    snprintf(count, sizeof(count), " (%lld %s)", (long long)module->unknown_hits, noun);
    struct module_clues clues = clues_of_path(module->path);
    if (!module->is_missing)
        say("%s only the debug file of %s %s%s: ingest the binary too",
            finder_searches(finder) ? "this machine has" : "the archive has", module->build_id,
            module->path, count);
    else if (module->build_id)
        say("missing build %s %s%s", module->build_id, module->path, count);
    else
        say_unproven(finder, &clues, count, is_stored ? "import again with" : "give");
    const struct error *hidden = &finder->machine.no_symbols;
    if (clues.kind == MODULE_KERNEL && hidden->fault)
        say("%s", hidden->message);
}

void say_summary(struct recordings *recordings, const char *name, const struct profile *profile,
                 uint64_t lost, bool is_stored)
{
    const char *noun = profile->has_ranges ? "executed ranges" : "samples";
    int64_t unresolved = unresolved_hits(profile);
    say("%s: %lld %s, %.2f%% unresolved (%lld)", name, (long long)profile->hits, noun,
        100 * (double)unresolved / (double)MAX(profile->hits, 1), (long long)unresolved);
    if (lost)
        say("warning: %s: the recorder lost %llu more", name, (unsigned long long)lost);
    if (profile->broken_hits > profile->user_hits / 2)
        say("%s: %.0f%% of the stacks break off, as in code without frame pointers; record with "
            "--call-graph dwarf",
            name, 100 * (double)profile->broken_hits / (double)profile->user_hits);
    VEC(struct profile_module) wanted = {0};
    for (size_t i = 0; i < profile->modules.count; i++)
        if (module_is_wanted(&profile->modules.items[i]))
            need_memory(vec_push(&wanted, profile->modules.items[i]));
    vec_sort(&wanted, compare_modules);
    for (size_t i = 0; i < wanted.count; i++)
        say_missing(&recordings->finder_flags.finder, &wanted.items[i], noun, is_stored);
    free(wanted.items);
}
