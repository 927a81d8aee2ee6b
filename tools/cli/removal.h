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
    bool must_shrink;      /* even if no build goes */
    size_t count;
    int64_t bytes, size_before;
};

bool removal_begin(struct removal *removal, struct error *error);

/* Delete a build, which may be damaged, and report it. */
bool removal_add(struct removal *removal, const struct build_id *id, struct error *error);

/* The steps of removal_add(), for a deletion that may yet be undone. */
struct removed_build {
    struct build_id id;
    bool is_there;
    char *path;                 /* may be NULL; the caller frees it, even after a failure */
    int64_t bytes, bytes_alone; /* what its removal frees, and what it would take unshared */
};

bool removal_describe(struct removal *removal, const struct build_id *id, struct removed_build *ret,
                      struct error *error);
bool removal_delete(struct removal *removal, const struct build_id *id, struct error *error);
void removal_report(struct removal *removal, const struct removed_build *build);

/* What the file would take after removal_end(); in a user's own database, what the builds would. */
bool removal_size(struct removal *removal, int64_t *ret, struct error *error);

/* The same, much sooner, but without what a rewrite of the file would gain. */
bool removal_rough_size(struct removal *removal, int64_t *ret, struct error *error);

/* Commit if `ok`, shrink the file, report, and give the exit status. Must follow removal_begin(),
 * even if that failed. */
int removal_end(struct removal *removal, bool ok, struct error *error);
