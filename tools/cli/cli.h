/* What the verbs of the symlite command share. */
#pragma once

#include <getopt.h>

#include "schema/base/error.h"
#include "schema/base/vec.h"

enum { EXIT_USAGE = 2 };

struct verb {
    const char *name;
    const char *summary;
    const char *help; /* its first paragraph is the usage */
    /* argv[0] is the verb. Gives the exit status. */
    int (*run)(const struct verb *verb, int argc, char **argv);
};

extern const struct verb ingest_verb, list_verb, lookup_verb, check_verb, merge_verb, remove_verb,
    prune_verb, diff_verb, import_verb, report_verb, stack_verb, filter_verb, maps_verb,
    export_verb, serve_verb;

/* getopt_long() that answers -h and --help and refuses unknown options itself, by exiting.
 * `letters` starts with ":h", and `options` has HELP_OPTION. Gives -1 after the last option; the
 * operands are then argv[optind] onwards. */
int next_option(const struct verb *verb, int argc, char **argv, const char *letters,
                const struct option *options);

#define HELP_OPTION                                                                                \
    {                                                                                              \
        "help", no_argument, NULL, 'h'                                                             \
    }

/* Append the value of a --label option. */
void add_label(const struct verb *verb, strings *labels);

/* The value of an option that counts something. `what` says what it needs. */
unsigned option_count(const struct verb *verb, const char *what);

/* Say what is wrong and how to use the verb, and exit with EXIT_USAGE. */
__attribute__((noreturn, format(printf, 2, 3))) void usage_error(const struct verb *verb,
                                                                 const char *format, ...);

/* A line on standard error, behind "symlite: ", with control characters made harmless. Any thread
 * may call it, and it steps around the progress bar. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* A callback for the warnings of ingest and import. It has no use for `context`. */
void say_warning(void *context, const char *message);

/* Say the error, and give EXIT_FAILURE. */
int say_error(const struct error *error);

_Noreturn void exit_for_memory(void);

/* For the command's own small allocations: exit unless `ok`. */
static inline void need_memory(bool ok)
{
    if (!ok)
        exit_for_memory();
}
