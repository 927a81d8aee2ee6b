/* One transaction that removes builds, for remove and prune. A dry run does all the same work and
 * rolls it back, so it reports just what a real one would. */
#pragma once

#include "tools/cli/archives.h"

/* Zero it and set the first three. */
struct removal {
    const char *path;
    bool dry_run;
    struct build_report report;

    struct archive *archive;
    bool has_other_tables; /* it is a user's own database */
    size_t count;
    int64_t bytes, size_before;
};

bool removal_begin(struct removal *removal, struct error *error);

/* The build may be damaged. */
bool removal_add(struct removal *removal, const struct build_id *id, struct error *error);

/* What the file would take if the transaction ended now; in a user's own database, what the builds
 * would. */
bool removal_size(struct removal *removal, int64_t *ret, struct error *error);

/* Commit if `ok`, shrink the file, report, and give the exit status. Must follow removal_begin(),
 * even if that failed. */
int removal_end(struct removal *removal, bool ok, struct error *error);
