/* The drop-in for llvm-symbolizer and llvm-addr2line. */
#pragma once

#include "tools/dropins/details.h"
#include "tools/output/json.h"

enum output_style { STYLE_LLVM, STYLE_GNU, STYLE_JSON };
enum function_names { NAMES_NONE, NAMES_SHORT, NAMES_LINKAGE };

struct symbolizer {
    struct session session;
    const char *module; /* of all requests, or NULL if each names its own */
    bool module_is_id, is_addr2line;
    enum output_style style;
    enum function_names names;
    bool addresses, basenames, demangle, inlines, pretty, verbose;
    uint64_t adjustment;
    strings requests; /* from the command line; the strings are not ours */
    struct json json;
};

/* The words must outlive the tool. Exits on wrong usage, --help and --version. */
void llvm_read_options(struct symbolizer *tool, char **words);

/* A whole word as a number: decimal, or after 0x, 0b, 0o or 0. */
bool llvm_parse_number(const char *text, uint64_t *ret);

void llvm_reply(struct session *session, const struct request *request);

/* Begin a JSON value in the style that was asked for. */
void llvm_begin_json(struct symbolizer *tool);
