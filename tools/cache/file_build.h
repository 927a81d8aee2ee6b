/* Which stored build answers for a file that the user has named. */
#pragma once

#include "tools/cache/user_cache.h"

/* Give the id under which to look up the addresses of `file`, in an engine that searches the
 * archives of `shipped` and shares `cache`. The file is read into the cache unless one of the two
 * has all that it and its debug file can tell.
 *
 * The id is not the file's own if it has none, or if another program is stored under it. `shipped`
 * may be NULL, and may share the cache or not. Messages start with `name`, which is also recorded
 * as the build's path. The labels of `options` are not used. */
bool file_build_find(struct user_cache *cache, struct engine *shipped, const struct elf_file *file,
                     const char *name, const struct ingest_options *options, struct build_id *ret,
                     struct error *error);

/* The richest copy of a build that `engine` finds. It has no layers if there is none. */
bool richest_record(struct engine *engine, const struct build_id *id, struct build_record *ret,
                    struct error *error);
