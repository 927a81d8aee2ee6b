/* The command line of `symlite report`. */
#pragma once

#include "tools/cli/recordings.h"
#include "tools/report/report.h"

struct report_format {
    const char *name;
    report_writer *write;
    const char *suffixes[3]; /* of files that hold it */
};

/* A trace database, a recording, or the user's own database. */
struct report_source {
    const char *path;
    const char *recording; /* a number or a path; NULL for all */
};

struct report_options {
    const struct report_format *format;
    const char *archive, *output, *event, *query; /* each may be NULL */
    struct report_source source, base;            /* the base has a path only with --diff */
    struct profile_filter filter;                 /* but for the event and the recording */
};

/* Exits if they are wrong. What they say of the output goes to `report`, and what they say of
 * builds to `recordings`. */
void report_options_read(const struct verb *verb, int argc, char **argv,
                         struct recordings *recordings, struct report *report,
                         struct report_options *ret);

void report_options_clear(struct report_options *options);
