/* Where one connection looks for archives: its own schemas, then files and directories. */
#pragma once

#include <sys/stat.h>

#include "schema/archive/archive.h"
#include "schema/base/build_id.h"

/* Files that are kept open; a directory may hold thousands. */
enum { SOURCES_MAX_OPEN = 32 };

enum { SOURCES_MAX_LENT = 2 };

struct search_path {
    char *path;
    strings listing; /* of a directory: its files that are not named after a build id */
    struct stat listed_status;
    bool listed;
    bool has_named; /* it has other files too */
};

struct open_source {
    struct archive *archive;
    struct stat status; /* of a file, when it was opened */
    uint64_t last_used;
};

/* Zero it and set `host`. */
struct sources {
    sqlite3 *host;
    VEC(struct search_path) paths;
    struct open_source open[SOURCES_MAX_OPEN];
    uint64_t clock;
    struct patience patience; /* of them all */
    bool needs_archive;       /* a search that meets none fails */
    /* NULL, or SOURCES_MAX_LENT archives with paths, which are searched last. Their owner keeps
     * them open, and may change any to NULL or to another between lookups. */
    struct archive *const *lent;
};

/* A way back to an archive that does not keep it open. */
struct source_name {
    bool is_file;
    char *text; /* a path or a schema */
};

void sources_clear(struct sources *sources);

/* Finalize our statements on the host, which cannot close while they exist. */
void sources_release_host(struct sources *sources);

/* Search an archive or a directory of archives after all earlier ones. It must be there now. */
bool sources_add(struct sources *sources, const char *path, struct error *error);

/* Add what SYMLITE_PATH names. As with PATH, an entry that does not exist is passed over. */
bool sources_add_environment(struct sources *sources, struct error *error);

/* Called with a read lock on `archive`, which is valid only during the call. */
typedef bool source_visitor(void *context, struct archive *archive, struct error *error);

/* Visit, in order, each archive that may hold the build, or all if `id` is NULL. */
bool sources_visit(struct sources *sources, const struct build_id *id, source_visitor *visitor,
                   void *context, struct error *error);

/* The archive of that name, valid until the next call on `sources`. */
bool sources_get(struct sources *sources, struct source_name name, struct archive **ret,
                 struct error *error);

/* The text is the archive's own. */
struct source_name source_name_of(const struct archive *archive);

/* Append, sorted, the files of a directory that may be archives. */
bool sources_list_directory(const char *path, strings *ret, struct error *error);

/* A directory may hold other things too. Only a file that is named like this must be a database. */
bool is_named_like_archive(const char *path);
