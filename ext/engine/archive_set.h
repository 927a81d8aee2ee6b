/* Where one connection looks for archives: its own schemas, then files and directories. */
#pragma once

#include <sys/stat.h>

#include "schema/archive/archive.h"
#include "schema/base/build_id.h"

/* Files that are kept open; a directory may hold thousands. */
enum { ARCHIVES_MAX_OPEN = 32 };

enum { TEMP_SCHEMA = 1 };

struct search_path {
    char *path;
    strings listing; /* of a directory: its files that are not named after a build id */
    struct stat listed_status;
    bool listed;
    bool has_named; /* it has other files too */
};

struct open_archive {
    struct archive *archive;
    struct stat status; /* of a file, when it was opened */
    uint64_t last_used;
};

/* Zero it and set `host`. */
struct archive_set {
    sqlite3 *host;
    bool host_is_private; /* nobody attaches to it or writes it */
    VEC(struct search_path) paths;
    struct open_archive open[ARCHIVES_MAX_OPEN];
    uint64_t clock;
    struct lock_wait lock_wait; /* of them all */
    bool needs_archive;         /* a search that meets none fails */
    /* Searched last. Their owner keeps them open, and may change any to NULL or to another. */
    struct archive *const *lent;
    size_t lent_count;
};

/* A way back to an archive that does not keep it open. */
struct archive_ref {
    bool is_file;
    char *text; /* a path or a schema */
};

void archive_set_clear(struct archive_set *set);

/* Finalize our statements on the host, which cannot close while they exist. */
void archive_set_release_host(struct archive_set *set);

/* Search an archive or a directory of archives after all earlier ones. It must be there now. */
bool archive_set_add(struct archive_set *set, const char *path, struct error *error);

/* Add what SYMLITE_PATH names. As with PATH, an entry that does not exist is passed over. */
bool archive_set_add_environment(struct archive_set *set, struct error *error);

typedef bool file_filter(void *context, char *path, const struct stat *status);

/* Visit, in order, each archive that may hold the build, or all if `id` is NULL. `passes_over` may
 * be NULL. It is asked before a file of the search paths is opened; with an id, only in a directory
 * of more files than stay open. */
bool archive_set_visit(struct archive_set *set, const struct build_id *id, file_filter *passes_over,
                       archive_visitor *visitor, void *context, struct error *error);

bool archive_set_has_directory(const struct archive_set *set);

/* The archive of that name, valid until the next call on `set`. */
bool archive_set_get(struct archive_set *set, struct archive_ref name, struct archive **ret,
                     struct error *error);

/* The archive of that path if it is open, or NULL. */
const struct archive *archive_set_find_open(const struct archive_set *set, const char *path);

/* The text is the archive's own. */
struct archive_ref archive_ref_of(const struct archive *archive);
