/* The per-user cache's file: where it is, who may read it, and how large it may grow. */
#pragma once

#include <sys/stat.h>

#include "schema/archive/catalog.h"

/* Zero it. */
struct cache_file {
    struct archive *archive;    /* NULL until it is open */
    char *path;                 /* NULL until it is found */
    struct stat status;         /* of the file that was opened */
    struct lock_wait lock_wait; /* outlasts a closing, so that a locked file costs one wait */
};

/* The path of a file in the cache's directory, which the caller frees, and its status. It is made
 * private, and refused if it is another user's. With `create`, both are made if need be. */
bool cache_path(const char *name, bool create, char **ret, struct stat *ret_status,
                struct error *error);

/* Open the file, unless it is open. With `create`, it and its directory are made if need be. */
bool cache_file_open(struct cache_file *file, bool create, struct error *error);
void cache_file_close(struct cache_file *file);

/* Whether it is open, and its path now leads to another file or to none. */
bool cache_file_has_moved(const struct cache_file *file);

/* Close it after a failure in reading or writing it, and delete it if that shows it to be damaged.
 * No other error may be given. */
void cache_file_abandon(struct cache_file *file, const struct error *error);

/* Whether the open file may be changed, and grow by `bytes`. */
bool cache_file_may_write(const struct cache_file *file, int64_t bytes);

/* The bound in bytes, from SYMLITE_DISK_CACHE_MB. */
bool cache_file_limit(int64_t *ret, struct error *error);

/* Remove the least recently used builds of an open file until it fits, but none that is `in_use`.
 */
bool cache_file_trim(struct cache_file *file, int64_t limit, const build_ids *in_use,
                     struct error *error);
