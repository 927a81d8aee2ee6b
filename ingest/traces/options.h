/* How a recording is to be imported. */
#pragma once

#include <sys/stat.h>

#include "ingest/traces/builds.h"

struct import_options {
    struct trace_builds builds;
    struct build_id exe; /* may be empty */
    const char *exe_name;
    const char *jit_directory;                        /* may be NULL */
    bool is_unchained;                                /* whatever an etrace file says */
    bool is_temporary;                                /* for one report: take no digest */
    bool totals_only;                                 /* and add up the samples of a stack */
    void (*warn)(void *context, const char *message); /* may be NULL */
    void (*opened)(const struct stat *status);        /* each file that is read; may be NULL */
    void *context;
};
