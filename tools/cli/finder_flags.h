/* The options that say which builds an input means, and where to get them. */
#pragma once

#include "tools/builds/finder.h"
#include "tools/cli/cli.h"

enum {
    OPTION_MODULE = 256,
    OPTION_KERNEL,
    OPTION_TRUST_PATHS,
    OPTION_DEBUG_DIR,
    OPTION_DEBUGINFOD,
};

// clang-format off
#define EVIDENCE_OPTIONS                                                                           \
    {"module", required_argument, NULL, OPTION_MODULE},                                            \
    {"kernel", required_argument, NULL, OPTION_KERNEL},                                            \
    {"trust-paths", no_argument, NULL, OPTION_TRUST_PATHS}
#define SEARCH_OPTIONS                                                                             \
    {"debug-dir", required_argument, NULL, OPTION_DEBUG_DIR},                                      \
    {"debuginfod", no_argument, NULL, OPTION_DEBUGINFOD}
// clang-format on

#define EVIDENCE_HELP                                                                              \
    "  --module PATH=BUILD  the build of a module that has no id; may be repeated\n"               \
    "  --kernel BUILD       the same for the kernel\n"                                             \
    "  --trust-paths        take the only build at such a module's path, without evidence\n"
#define SEARCH_HELP                                                                                \
    "  --debug-dir DIR      without ARCHIVE, look for debug files in DIR too\n"                    \
    "  --debuginfod         fetch what is missing from the servers of DEBUGINFOD_URLS\n"

/* Zero it. */
struct finder_flags {
    struct finder finder;
    VEC(const char *) modules;
    const char *kernel;
};

/* Take one of those options. False if it is another. */
bool finder_flags_option(struct finder_flags *finder_flags, const struct verb *verb, int option);

/* `archive` may be NULL. Give the finder its target and events first, if it is to have its own. */
bool finder_flags_open(struct finder_flags *finder_flags, const char *archive, struct error *error);

/* Resolve the builds that the options name. */
bool finder_flags_take_names(struct finder_flags *finder_flags, struct error *error);

/* Warn of each --module that fitted nothing in `input`, unless that is NULL, and free everything.
 */
void finder_flags_close(struct finder_flags *finder_flags, const char *input);

/* Say that nothing shows a module's build, and how to name one. The rest is as for advice_put(). */
void say_unproven(struct finder *finder, const struct module_clues *clues, const char *detail,
                  const char *verb);
