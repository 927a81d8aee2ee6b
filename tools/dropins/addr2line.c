/* The drop-in for GNU addr2line. */
#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>

#include "tools/dropins/details.h"
#include "tools/output/frames.h"
#include "tools/output/text.h"

static const char usage[] =
    "Usage: addr2line [option(s)] [addr(s)]\n"
    " Turn hex addresses, or those on standard input, into files and lines, through symlite.\n"
    "  -a --addresses       Print each address first\n"
    "  -e --exe=FILE        The binary; a.out by default\n"
    "  -f --functions       Print function names\n"
    "  -i --inlines         Print the callers of inlined functions too\n"
    "  -j --section=NAME    Addresses are offsets into this section\n"
    "  -p --pretty-print    One line for each frame\n"
    "  -s --basenames       Leave out directories\n"
    "  -C --demangle        Demangle C++ and Rust names\n"
    "  -h --help\n"
    "  -v --version\n"
    "  @FILE                Read more options from a file\n";

struct addr2line {
    struct session session;
    const char *path, *section;
    bool addresses, functions, inlines, pretty, basenames, demangle, narrow;
    uint64_t section_address, section_size;
};

/* What is no address has no frames, even where address 0 has: perf ends each request with ",", and
 * reads until it sees that answer. */
static void parse(struct session *session, char *line, struct request *ret)
{
    const struct addr2line *tool = (struct addr2line *)session;
    ret->module = session_module(session, tool->path, false);
    char *end;
    uint64_t number = strtoull(line, &end, 16);
    if (isdigit((unsigned char)*line) ||
        (isxdigit((unsigned char)*line) && (!*end || isspace((unsigned char)*end)))) {
        ret->given = tool->narrow ? (uint32_t)number : number;
        ret->address = tool->section_address + ret->given;
        ret->has_address = !tool->section || ret->given < tool->section_size;
    } else if (isalpha((unsigned char)*line) || *line == '_') {
        find_symbol(session, line, ret);
    }
}

static void put_frame(struct addr2line *tool, const struct symlite_frame *frame,
                      uint32_t discriminator)
{
    struct buffer *out = &tool->session.out;
    if (tool->functions) {
        put_name_or_unknown(out, frame_name(frame));
        put_text(out, tool->pretty ? " at " : "\n");
    }
    put_name_or_unknown(out, shown_path(frame->file, tool->basenames));
    put_u8(out, ':');
    if (frame->line)
        put_decimal(out, frame->line);
    else
        put_u8(out, '?');
    if (frame->line && discriminator)
        put_format(out, " (discriminator %" PRIu32 ")", discriminator);
    put_u8(out, '\n');
}

static void reply(struct session *session, const struct request *request)
{
    struct addr2line *tool = (struct addr2line *)session;
    struct buffer *out = &session->out;
    if (tool->addresses)
        put_format(out, "0x%0*" PRIx64 "%s", tool->narrow ? 8 : 16, request->given,
                   tool->pretty ? ": " : "\n");
    /* GNU addr2line repeats the innermost frame's discriminator in its callers. */
    for (size_t i = 0; i < request->frame_count && (!i || tool->inlines); i++) {
        put_text(out, i && tool->pretty ? " (inlined by) " : "");
        put_frame(tool, &request->frames[i], request->frames[0].discriminator);
    }
    if (request->frame_count)
        return;
    struct variable variable = find_variable(session, request);
    if (variable.name) {
        put_frame(
            tool,
            &(struct symlite_frame){variable.name, .file = variable.file, .line = variable.line},
            0);
    } else {
        if (tool->functions)
            put_text(out, tool->pretty ? "?? " : "??\n");
        put_text(out, "??:0\n");
    }
    free(variable.name);
    free(variable.file);
}

/* `word` is the last that getopt has finished with. Inside a bundle, that is an earlier one. */
static void refuse_option(const char *word)
{
    bool is_long = !strncmp(word, "--", 2) && (!optopt || strchr(word, '='));
    die(EXIT_USAGE, "%s is not supported; --help lists the options",
        is_long ? word : (char[]){'-', (char)optopt, 0});
}

static void read_options(struct addr2line *tool, int count, char **arguments)
{
    /* Those that are refused are listed too, so that prefixes mean what they do to GNU's. */
    static const struct option names[] = {
        {"addresses", no_argument, NULL, 'a'},
        {"basenames", no_argument, NULL, 's'},
        {"demangle", optional_argument, NULL, 'C'},
        {"exe", required_argument, NULL, 'e'},
        {"functions", no_argument, NULL, 'f'},
        {"inlines", no_argument, NULL, 'i'},
        {"pretty-print", no_argument, NULL, 'p'},
        {"section", required_argument, NULL, 'j'},
        {"recurse-limit", no_argument, NULL, 'R'},
        {"recursion-limit", no_argument, NULL, 'R'},
        {"no-recurse-limit", no_argument, NULL, 'r'},
        {"target", required_argument, NULL, 'b'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };
    /* The leading colon keeps getopt from printing an argument as it is. */
    for (int letter;
         (letter = getopt_long(count, arguments, ":ab:Ce:fHhij:pRrsVv", names, NULL)) >= 0;) {
        tool->addresses |= letter == 'a';
        tool->demangle |= letter == 'C';
        tool->functions |= letter == 'f';
        tool->inlines |= letter == 'i';
        tool->pretty |= letter == 'p';
        tool->basenames |= letter == 's';
        if (letter == 'e')
            tool->path = optarg;
        else if (letter == 'j')
            tool->section = optarg;
        else if (letter == 'C' && optarg && strcmp(optarg, "auto") != 0 &&
                 strcmp(optarg, "gnu-v3") != 0 && strcmp(optarg, "rust") != 0)
            die(EXIT_USAGE, "--demangle=%s is not supported", optarg);
        else if (letter == 'b' || letter == 'r')
            die(EXIT_USAGE, "%s is not supported",
                letter == 'b' ? "-b (--target)" : "-r (--no-recurse-limit)");
        else if (letter == ':')
            die(EXIT_USAGE, "%s needs a value", arguments[optind - 1]);
        else if (letter == '?')
            refuse_option(arguments[optind - 1]);
        else if (tolower(letter) == 'h')
            exit(fputs(usage, stdout) < 0);
        else if (tolower(letter) == 'v')
            exit(puts("addr2line (symlite " SYMLITE_VERSION
                      "), compatible with GNU addr2line 2.40") < 0);
    }
}

int main(int count, char **arguments)
{
    struct addr2line tool = {.session = {.parse = parse, .reply = reply}, .path = "a.out"};
    struct session *session = &tool.session;
    expand_arguments(&count, &arguments);
    read_options(&tool, count, arguments);
    session->flags = (tool.functions && tool.demangle ? 0 : SYMLITE_NO_FUNCTION) |
                     (tool.functions && !tool.demangle ? 0 : SYMLITE_NO_LINKAGE_NAME);
    struct module *module = session_module(session, tool.path, false);
    if (module->id.size && tool.section &&
        !find_section(session, module, tool.section, &tool.section_address, &tool.section_size)) {
        session_clear(session);
        die(EXIT_FAILURE, "%s: cannot find section %s", tool.path, tool.section);
    }
    tool.narrow = tool.addresses && module->id.size && has_32_bit_addresses(session, module);
    /* A client at the end of a pipe gets its replies even without a binary. */
    if (module->id.size || optind == count)
        session_run(session, arguments + optind, (size_t)(count - optind));
    int status = module->failure ? EXIT_FAILURE : EXIT_SUCCESS;
    session_clear(session);
    return status;
}
