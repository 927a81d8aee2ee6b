/* What import, report and ingest share when they read recordings: their options, and the summary of
 * what could not be resolved. */
#pragma once

#include "ingest/traces/import.h"
#include "tools/cli/finder_flags.h"
#include "tools/report/profile.h"

// clang-format off
#define RECORDING_OPTIONS                                                                          \
    EVIDENCE_OPTIONS, {"exe", required_argument, NULL, 'x'}, {"jit-dir", required_argument, NULL, 'D'}, \
    {"unchained", no_argument, NULL, 'U'}
// clang-format on

#define RECORDING_HELP                                                                             \
    EVIDENCE_HELP                                                                                  \
    "  --exe BUILD          the program that a QEMU log or etrace file is of\n"                    \
    "  --unchained          the etrace file was recorded with -d nochain, whatever it says\n"      \
    "  --jit-dir DIR        where the recording's perf-PID.map files are\n"

/* Zero it. */
struct recordings {
    struct finder_flags finder_flags;
    const char *exe;
    strings exe_paths;
    struct import_options options;
};

/* Take one of RECORDING_OPTIONS or SEARCH_OPTIONS. */
void recordings_option(struct recordings *recordings, const struct verb *verb, int option);

/* Open the archive, which may be NULL, and find the builds that the options name. */
bool recordings_open(struct recordings *recordings, const char *archive, struct error *error);

/* trace_import(), which also takes a core dump. */
bool recordings_import(struct recordings *recordings, sqlite3 *db, const char *path,
                       struct import_result *ret, struct error *error);

/* Warn of each --module that no recording had, if `warn`, and free everything. */
void recordings_close(struct recordings *recordings, bool warn);

/* The modules of a trace database as clues: only their paths are known by then. */
struct module_clues clues_of_path(const char *path);

/* The hits that ended in unknown code. */
int64_t unresolved_hits(const struct profile *profile);

/* Whether the user should be told to ingest something for this module. */
static inline bool module_is_wanted(const struct profile_module *module)
{
    return module->has_unknown_code && (module->is_missing || module->lacks_offsets);
}

/* Say how much of a profile is unresolved, and which builds are missing. `is_stored` means that it
 * is of a trace database, which no option changes any more. */
void say_summary(struct recordings *recordings, const char *name, const struct profile *profile,
                 uint64_t lost, bool is_stored);
