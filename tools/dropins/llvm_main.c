/* The requests of llvm-symbolizer, and of llvm-addr2line, which is the same with other defaults. */
#include <ctype.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/libiberty.h>

#include "tools/dropins/llvm.h"

static const char blanks[] = " \t";

static bool skip(char **text, const char *prefix)
{
    if (strncmp(*text, prefix, strlen(prefix)) != 0)
        return false;
    *text += strlen(prefix);
    *text += strspn(*text, blanks);
    return true;
}

/* pprof does not quote paths. So where the second word is no address and the last one is, the
 * blanks before that belong to the path. */
static char *end_of_bare_path(char *text)
{
    char *first = text + strcspn(text, blanks), *last = strrchr(text, ' ');
    return last && last > first && !strncmp(last, " 0x", 3) &&
                   strncmp(first + strspn(first, blanks), "0x", 2) != 0
               ? last
               : first;
}

/* Cut off the module's name. NULL if there is none. */
static char *take_module(char **text)
{
    char *name = *text;
    bool quoted = *name == '"' || *name == '\'';
    char *end = quoted ? strchr(name + 1, *name) : end_of_bare_path(name);
    if (!end || end == name + quoted)
        return NULL;
    *text = end + (*end != 0);
    *text += strspn(*text, blanks);
    *end = 0;
    return name + quoted;
}

static bool parse_address(const struct symbolizer *tool, const char *word, uint64_t *ret)
{
    if (!tool->is_addr2line)
        return llvm_parse_number(word, ret);
    struct bytes digits = bytes_of_string(word);
    hex_strip_prefix(&digits);
    return hex_parse_u64(digits, ret);
}

static void parse(struct session *session, char *line, struct request *ret)
{
    const struct symbolizer *tool = (struct symbolizer *)session;
    enum request_kind kind = REQUEST_CODE;
    if (!skip(&line, "CODE "))
        kind = skip(&line, "DATA ") ? REQUEST_DATA : skip(&line, "FRAME ") ? REQUEST_FRAME : kind;
    bool by_id =
        tool->module ? tool->module_is_id : !skip(&line, "FILE:") && skip(&line, "BUILDID:");
    const char *name = tool->module ?: take_module(&line);
    if (!name)
        return;
    ret->module = session_module(session, name, by_id);
    line[strcspn(line, blanks)] = 0;
    if (parse_address(tool, line, &ret->given)) {
        ret->kind = kind;
        ret->has_address = true;
        ret->address = ret->given - tool->adjustment;
    } else if (*line) {
        ret->kind = kind;
        ret->symbol = line;
        find_symbol(session, line, ret);
    }
}

static int run(struct symbolizer *tool)
{
    struct session *session = &tool->session;
    bool demangles = tool->demangle && tool->names != NAMES_SHORT;
    session->flags = demangles ? SYMLITE_NO_LINKAGE_NAME : SYMLITE_NO_FUNCTION;
    /* A client at the end of a pipe gets its replies even without a binary. */
    bool missing = tool->module && !tool->module_is_id &&
                   !session_module(session, tool->module, false)->id.size;
    if (missing && tool->requests.count && tool->style != STYLE_JSON)
        return EXIT_FAILURE;
    /* The JSON replies to a command line are one array. */
    session->holds_output = tool->requests.count && tool->style == STYLE_JSON;
    if (session->holds_output) {
        llvm_begin_json(tool);
        json_open_array(&tool->json, NULL);
    }
    session_run(session, tool->requests.items, tool->requests.count);
    if (session->holds_output) {
        json_close_array(&tool->json);
        json_end(&tool->json);
        session_flush(session);
    }
    return missing ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int count, char **arguments)
{
    bool is_addr2line = count > 0 && strstr(lbasename(arguments[0]), "addr2line");
    struct symbolizer tool = {.session = {.parse = parse, .reply = llvm_reply},
                              .is_addr2line = is_addr2line,
                              .style = is_addr2line ? STYLE_GNU : STYLE_LLVM,
                              .names = is_addr2line ? NAMES_NONE : NAMES_LINKAGE,
                              .demangle = !is_addr2line,
                              .inlines = !is_addr2line};
    const char *preset = getenv(is_addr2line ? "LLVM_ADDR2LINE_OPTS" : "LLVM_SYMBOLIZER_OPTS");
    char **preset_words = preset && preset[strspn(preset, " \t\r\n")] ? buildargv(preset) : NULL;
    if (preset_words)
        llvm_read_options(&tool, preset_words);
    expand_arguments(&count, &arguments);
    llvm_read_options(&tool, arguments + (count > 0));
    int status = run(&tool);
    session_clear(&tool.session);
    free(tool.requests.items);
    freeargv(preset_words);
    return status;
}
