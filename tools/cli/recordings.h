/* What import and report share: the options that say which builds a recording means, and the
 * summary of what could not be resolved. */
#pragma once

#include "ext/symlite.h"
#include "ingest/traces/import.h"
#include "tools/cli/cli.h"
#include "tools/report/profile.h"

// clang-format off
#define RECORDING_OPTIONS                                                                          \
    {"module", required_argument, NULL, 'm'}, {"exe", required_argument, NULL, 'x'},               \
    {"jit-dir", required_argument, NULL, 'D'}
// clang-format on

#define RECORDING_HELP                                                                             \
    "  --module PATH=BUILD  the build of a module that has no id in the recording\n"               \
    "  --exe BUILD          the program that a QEMU log or etrace file is of\n"                    \
    "  --jit-dir DIR        look here for perf-PID.map files, before /tmp\n"

/* Zero it. */
struct recordings {
    const char *archive;
    struct symlite *handle;
    VEC(const char *) module_options;
    const char *exe;
    strings exe_paths;
    struct import_options options;
};

/* Take one of RECORDING_OPTIONS. */
void recordings_option(struct recordings *recordings, const struct verb *verb, int option);

/* Open the archive, and find the builds that the options name. */
bool recordings_open(struct recordings *recordings, const char *archive, struct error *error);

/* Warn of each --module that no recording had, if `warn`, and free everything. */
void recordings_close(struct recordings *recordings, bool warn);

/* The hits that ended in unknown code. */
int64_t unresolved_hits(const struct profile *profile);

/* Whether the user should be told to ingest something for this module. */
static inline bool module_is_wanted(const struct profile_module *module)
{
    return module->has_unknown_code && (module->is_missing || module->lacks_offsets);
}

/* Say how much of a profile is unresolved, and which builds are missing. */
void say_summary(const char *name, const struct profile *profile, uint64_t lost);
