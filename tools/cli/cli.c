#include "tools/cli/cli.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/cli/progress.h"
#include "tools/output/text.h"

static void say_list(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    struct buffer line = {.failed = !text};
    put_text(&line, "symlite: ");
    /* A message's own further lines are indented; any other line break came from its input. */
    for (char *part = text, *next; part; part = next) {
        if ((next = strstr(part, "\n  ")))
            *next++ = 0;
        put_terminal_text(&line, part);
        put_u8(&line, '\n');
    }
    progress_interrupt(line.failed ? bytes_of_string("symlite: out of memory\n")
                                   : buffer_bytes(&line));
    free(line.data);
    free(text);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

void say_warning(void *context, const char *message)
{
    (void)context;
    say("warning: %s", message);
}

int say_error(const struct error *error)
{
    say("%s", error->message);
    return EXIT_FAILURE;
}

void exit_for_memory(void)
{
    say("out of memory");
    exit(EXIT_FAILURE);
}

void usage_error(const struct verb *verb, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
    fprintf(stderr, "%.*s\nSee 'symlite %s --help'.\n",
            (int)(strstr(verb->help, "\n\n") - verb->help), verb->help, verb->name);
    exit(EXIT_USAGE);
}

/* One Go build id in 64 starts with a dash. Its first part is 20 characters of base64. */
static void swap_start_of_go_ids(int argc, char **argv, char from, char to)
{
    static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    for (int i = 1; i < argc; i++)
        if (argv[i][0] == from && strspn(argv[i] + 1, base64) == 19 && argv[i][20] == '/')
            argv[i][0] = to;
}

int next_option(const struct verb *verb, int argc, char **argv, const char *letters,
                const struct option *options)
{
    swap_start_of_go_ids(argc, argv, '-', '\1'); /* so that getopt takes them for operands */
    int option = getopt_long(argc, argv, letters, options, NULL);
    swap_start_of_go_ids(argc, argv, '\1', '-');
    if (option == 'h') {
        fputs(verb->help, stdout);
        exit(fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    if (option == ':')
        usage_error(verb, "the option %s needs a value", argv[optind - 1]);
    if (option == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0)
        usage_error(verb, "unknown option -%c", optopt);
    if (option == '?')
        usage_error(verb, "unknown option %s", argv[optind - 1]);
    return option;
}

void add_label(const struct verb *verb, strings *labels)
{
    /* An unset shell variable must not choose, or fail to protect, any builds. */
    if (!*optarg)
        usage_error(verb, "a label cannot be empty");
    need_memory(strings_add(labels, "%s", optarg));
}

unsigned option_count(const struct verb *verb, const char *what)
{
    char *end;
    unsigned long number = strtoul(optarg, &end, 10);
    if (*end || !number || number > INT_MAX)
        usage_error(verb, "%s, 1 or more, not '%s'", what, optarg);
    return (unsigned)number;
}
