/* The symlite command: picks the verb. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "ext/include/symlite.h"
#include "schema/archive/tables.h"
#include "tools/cli/cli.h"

static const struct verb *const verbs[] = {&ingest_verb, &list_verb,   &lookup_verb, &diff_verb,
                                           &check_verb,  &merge_verb,  &remove_verb, &prune_verb,
                                           &import_verb, &report_verb, &stack_verb,  &filter_verb,
                                           &maps_verb,   &export_verb, &serve_verb};

static void print_help(FILE *out)
{
    fputs("usage: symlite VERB ARCHIVE [ARGUMENT...]\n\n"
          "Keeps the symbols of ELF binaries in one small SQLite file, the archive, and turns\n"
          "addresses into functions, source lines and inlined calls without the binaries.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        fprintf(out, "  %-8s %s\n", verbs[i]->name, verbs[i]->summary);
    fputs("\n  -h, --help   this text, or after a verb that verb's\n"
          "  --version    the version\n\n"
          "Examples:\n"
          "  symlite ingest symbols.db ./server\n"
          "  symlite lookup symbols.db server 0x4f1a0\n",
          out);
}

static const struct verb *find_verb(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (!strcmp(verbs[i]->name, name))
            return verbs[i];
    return NULL;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const struct verb *verb = find_verb(argv[1]);
    if (verb)
        return verb->run(verb, argc - 1, argv + 1);
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
        printf("symlite %s (archive format %d)\n", symlite_version(), FORMAT_VERSION);
    } else if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        verb = argc > 2 ? find_verb(argv[2]) : NULL;
        verb ? (void)fputs(verb->help, stdout) : print_help(stdout);
    } else {
        say("unknown %s '%s'; see 'symlite --help'", argv[1][0] == '-' ? "option" : "verb",
            argv[1]);
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    /* A write beyond the file size limit should fail and roll back, like one to a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    int status = dispatch(argc, argv);
    if (fflush(stdout) || ferror(stdout)) {
        say("cannot write to standard output: %m");
        return EXIT_FAILURE;
    }
    return status;
}
