#include "tools/cli/finder_flags.h"

#include "tools/builds/advice.h"
#include "tools/builds/named.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress.h"

bool finder_flags_option(struct finder_flags *finder_flags, const struct verb *verb, int option)
{
    struct stat status;
    const char *equals = option == OPTION_MODULE ? strrchr(optarg, '=') : NULL;
    switch (option) {
    case OPTION_MODULE:
        if (!equals || equals == optarg || !equals[1])
            usage_error(verb, "write --module PATH=BUILD, not '%s'", optarg);
        need_memory(vec_push(&finder_flags->modules, optarg));
        return true;
    case OPTION_KERNEL:
        finder_flags->kernel = optarg;
        return true;
    case OPTION_TRUST_PATHS:
        finder_flags->finder.trusts_paths = true;
        return true;
    case OPTION_DEBUG_DIR:
        if (stat(optarg, &status) || !S_ISDIR(status.st_mode))
            say("warning: --debug-dir %s is not a directory", optarg);
        need_memory(strings_add(&finder_flags->finder.ingest.debug_dirs, "%s", optarg));
        return true;
    case OPTION_DEBUGINFOD:
        finder_flags->finder.uses_debuginfod = true;
        return true;
    default:
        return false;
    }
}

static void show_progress(void *context, const char *name, const char *stage, uint64_t done,
                          uint64_t total)
{
    (void)context;
    progress_show(basename(name), stage, done, total);
}

static void note_archives(const struct engine *engine)
{
    const char *path;
    for (size_t i = 0; (path = archives_path(engine, i)); i++)
        note_input_path(path);
}

bool finder_flags_open(struct finder_flags *finder_flags, const char *archive, struct error *error)
{
    struct finder *finder = &finder_flags->finder;
    finder->archive = archive;
    finder->events.warn = say_warning;
    finder->events.opened = note_input;
    finder->events.progress = show_progress;
    finder->ingest.opened = note_input;
    if (!finder_open(finder, error))
        return false;
    if (!finder->target)
        note_archives(finder->handle->engine);
    if (finder->ingest.debug_dirs.count && !finder_searches(finder))
        say("warning: --debug-dir is not used with an archive; give it to 'symlite ingest'");
    return true;
}

bool finder_flags_take_names(struct finder_flags *finder_flags, struct error *error)
{
    struct finder *finder = &finder_flags->finder;
    for (size_t i = 0; i < finder_flags->modules.count; i++) {
        const char *text = finder_flags->modules.items[i], *equals = strrchr(text, '=');
        struct bytes path = {(const uint8_t *)text, (size_t)(equals - text)};
        if (!finder_name_module(finder, path, equals + 1, error))
            return false;
    }
    return !finder_flags->kernel ||
           finder_name_module(finder, bytes_of_string(KERNEL_NAME), finder_flags->kernel, error);
}

void finder_flags_close(struct finder_flags *finder_flags, const char *input)
{
    struct finder *finder = &finder_flags->finder;
    for (size_t i = 0; input && i < MIN(finder->named.count, finder_flags->modules.count); i++)
        if (!finder->named.items[i].is_used)
            say("warning: --module %s: no module of the %s has that path",
                finder->named.items[i].path, input);
    progress_interrupt((struct bytes){0});
    finder_close(finder);
    strings_clear(&finder->ingest.debug_dirs);
    free(finder_flags->modules.items);
}

void say_unproven(struct finder *finder, const struct module_clues *clues, const char *detail,
                  const char *verb)
{
    struct buffer text = {0};
    advice_put(finder, clues, DOUBT_NO_EVIDENCE, detail, verb, &text);
    need_memory(!text.failed);
    say("%.*s", (int)text.size, text.data);
    free(text.data);
}
