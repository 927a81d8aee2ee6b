#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "tools/dropins/llvm.h"

static const char usage[] =
    "OVERVIEW: %s, answered by symlite\n\n"
    "USAGE: %s [options] addresses...\n\n"
    "Without addresses, each line of standard input is a request:\n"
    "  [CODE|DATA|FRAME] [PATH|\"PATH\"|BUILDID:ID] ADDRESS\n\n"
    "OPTIONS:\n"
    "  --obj=FILE, --exe, -e             The binary of all requests\n"
    "  --build-id=ID                     The same, by its id\n"
    "  --output-style=LLVM|GNU|JSON\n"
    "  --addresses, --print-address, -a  Print each address first\n"
    "  --adjust-vma=OFFSET               The binary is loaded this much higher\n"
    "  --basenames, -s                   Leave out directories\n"
    "  --demangle, -C, --no-demangle\n"
    "  --functions[=linkage|short|none], -f\n"
    "  --inlines, --inlining, -i, --no-inlines\n"
    "  --pretty-print, -p                One line for each frame; indented JSON\n"
    "  --verbose                         One line for each field\n"
    "  --help, -h, --version, -v\n"
    "  @FILE                             Read more options from a file\n";

enum takes { TAKES_TRUTH, TAKES_VALUE, TAKES_OPTIONAL };
enum { IGNORED = 256, ADJUST, BUILD_ID, STYLE, VERBOSE, ONLY_TRUE };

/* The key is the short option, where there is one. */
static const struct flag {
    const char *name;
    int key;
    enum takes takes;
    bool negates;
} flags[] = {
    {"addresses", 'a', TAKES_TRUTH, false},
    {"print-address", 'a', TAKES_TRUTH, false},
    {"adjust-vma", ADJUST, TAKES_VALUE, false},
    {"basenames", 's', TAKES_TRUTH, false},
    {"build-id", BUILD_ID, TAKES_VALUE, false},
    {"demangle", 'C', TAKES_TRUTH, false},
    {"no-demangle", 'C', TAKES_TRUTH, true},
    {"obj", 'e', TAKES_VALUE, false},
    {"exe", 'e', TAKES_VALUE, false},
    {"functions", 'f', TAKES_OPTIONAL, false},
    {"help", 'h', TAKES_TRUTH, false},
    {"inlines", 'i', TAKES_TRUTH, false},
    {"inlining", 'i', TAKES_TRUTH, false},
    {"no-inlines", 'i', TAKES_TRUTH, true},
    {"output-style", STYLE, TAKES_VALUE, false},
    {"pretty-print", 'p', TAKES_TRUTH, false},
    {"verbose", VERBOSE, TAKES_TRUTH, false},
    {"version", 'v', TAKES_TRUTH, false},
    /* These ask for what is so anyway. LLVM takes the image base of any ELF file as 0. */
    {"use-symbol-table", ONLY_TRUE, TAKES_TRUTH, false},
    {"no-debuginfod", ONLY_TRUE, TAKES_TRUTH, false},
    {"relative-address", IGNORED, TAKES_TRUTH, false},
    {"disable-gsym", IGNORED, TAKES_TRUTH, false},
    {"no-untag-addresses", IGNORED, TAKES_TRUTH, false},
    {"default-arch", IGNORED, TAKES_VALUE, false},
    {"cache-size", IGNORED, TAKES_VALUE, false},
};

bool llvm_parse_number(const char *text, uint64_t *ret)
{
    int prefix = text[0] == '0' ? tolower((unsigned char)text[1]) : 0;
    int base = prefix == 'b' ? 2 : prefix == 'o' ? 8 : 0;
    text += base ? 2 : 0;
    char *end;
    errno = 0;
    *ret = strtoull(text, &end, base);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

/* The place of `value` among the choices, which end with NULL. */
static unsigned choose(const struct flag *flag, const char *value, const char *const *choices)
{
    for (unsigned i = 0; choices[i]; i++)
        if (!strcasecmp(value, choices[i]))
            return i;
    die(EXIT_USAGE, "--%s=%s is not supported", flag->name, value);
}

static void apply(struct symbolizer *tool, const struct flag *flag, const char *value)
{
    static const char *const truths[] = {"false", "true", "0", "1", NULL};
    static const char *const styles[] = {"LLVM", "GNU", "JSON", NULL};
    static const char *const names[] = {"none", "short", "linkage", "false", "", "true", NULL};
    bool on =
        (flag->takes != TAKES_TRUTH || !value || choose(flag, value, truths) % 2) != flag->negates;
    bool *setting = flag->key == 'a'       ? &tool->addresses
                    : flag->key == 's'     ? &tool->basenames
                    : flag->key == 'C'     ? &tool->demangle
                    : flag->key == 'i'     ? &tool->inlines
                    : flag->key == 'p'     ? &tool->pretty
                    : flag->key == VERBOSE ? &tool->verbose
                                           : NULL;
    const char *text = value ?: "",
               *name = tool->is_addr2line ? "llvm-addr2line" : "llvm-symbolizer";
    if (setting) {
        *setting = on;
    } else if (flag->key == 'e' || flag->key == BUILD_ID) {
        if (tool->module && tool->module_is_id != (flag->key == BUILD_ID))
            die(EXIT_USAGE, "--obj and --build-id exclude each other");
        tool->module = *text ? text : NULL;
        tool->module_is_id = flag->key == BUILD_ID;
    } else if (flag->key == 'f') {
        tool->names = *text ? choose(flag, text, names) % 3 : NAMES_LINKAGE;
    } else if (flag->key == STYLE) {
        tool->style = choose(flag, text, styles);
    } else if ((flag->key == ADJUST && !llvm_parse_number(text, &tool->adjustment)) ||
               (flag->key == ONLY_TRUE && !on)) {
        die(EXIT_USAGE, "--%s=%s is not supported", flag->name, text);
    } else if (flag->key == 'h') {
        exit(printf(usage, name, name) < 0);
    } else if (flag->key == 'v') {
        /* Clients look for "LLVM version N" to learn what they may ask. */
        exit(printf("%s\nsymlite " SYMLITE_VERSION ", compatible with LLVM version 22.1.0\n",
                    name) < 0);
    }
}

/* By name or, if that is NULL, by letter. */
static const struct flag *find_flag(const char *name, size_t size, int letter)
{
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (name ? strlen(flag->name) == size && !memcmp(flag->name, name, size)
                 : flag->key == letter)
            return flag;
    return NULL;
}

/* These two give the last word that they used. */
static char **take(struct symbolizer *tool, const struct flag *flag, const char *value, char **word)
{
    if (flag->takes == TAKES_VALUE && !value && !(value = *++word))
        die(EXIT_USAGE, "%s needs a value", word[-1]);
    apply(tool, flag, value);
    return word;
}

static char **take_option(struct symbolizer *tool, char **word)
{
    bool is_long = (*word)[1] == '-';
    const char *name = *word + 1 + is_long, *equals = strchrnul(name, '=');
    const struct flag *flag = find_flag(name, (size_t)(equals - name), 0);
    if (flag)
        return take(tool, flag, *equals ? equals + 1 : NULL, word);
    /* A bundle is checked first, or the 'h' of an unknown word would print the help. */
    const char *stop = name + strspn(name, name[1] ? "aCfips" : "aCfhipsv");
    if (is_long || (*stop && *stop != 'e' && (*stop != '=' || stop == name)))
        die(EXIT_USAGE, "%.*s is not supported; --help lists the options", (int)(equals - *word),
            *word);
    for (const char *at = name; *at; at++) {
        flag = find_flag(NULL, 0, *at);
        if (at[1] == '=' || *at == 'e')
            return take(tool, flag, at[1] ? at + 1 + (at[1] == '=') : NULL, word);
        apply(tool, flag, NULL);
    }
    return word;
}

void llvm_read_options(struct symbolizer *tool, char **words)
{
    for (bool ended = false; *words; words++)
        if (ended || (*words)[0] != '-' || !(*words)[1])
            need_memory(vec_push(&tool->requests, *words));
        else if (!(ended = !strcmp(*words, "--")))
            words = take_option(tool, words);
}
