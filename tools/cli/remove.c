/* symlite remove */
#include "tools/cli/removal.h"

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {
        {"dry-run", no_argument, NULL, 'n'}, {"json", no_argument, NULL, 'J'}, HELP_OPTION, {0}};
    struct removal removal = {0};
    for (int option; (option = next_option(verb, argc, argv, ":hn", options)) != -1;)
        *(option == 'n' ? &removal.dry_run : &removal.report.json) = true;
    if (argc - optind < 2)
        usage_error(verb, "remove needs an archive and at least one build");
    removal.path = argv[optind];

    /* Names are resolved under the write lock, so each still means what it meant. */
    build_ids ids = {0};
    struct error error;
    struct symlite *handle = NULL;
    bool ok = removal_begin(&removal, &error) && open_alone(removal.path, &handle, &error);
    for (int i = optind + 1; ok && i < argc; i++)
        ok = resolve_build(handle, removal.path, argv[i], &ids, &error);
    symlite_close(handle);
    for (size_t i = 0; ok && i < ids.count; i++)
        ok = removal_add(&removal, &ids.items[i], &error);
    free(ids.items);
    return removal_end(&removal, ok, &error);
}

const struct verb remove_verb = {
    "remove", "delete builds",
    "usage: symlite remove [OPTION...] ARCHIVE BUILD...\n\n"
    "Deletes the builds and shrinks the file. BUILD is a build id, a unique prefix of one, a\n"
    "recorded path or file name, or LABEL:PATH. If any is unknown or ambiguous, none is "
    "removed.\n\n"
    "  -n, --dry-run   only show what would go\n"
    "  --json          one array, with an object for each build\n\n"
    "Examples:\n"
    "  symlite remove symbols.db 93ac61ec\n"
    "  symlite remove --dry-run symbols.db /opt/app/bin/server\n",
    run};
