/* The per-user cache: an archive of the builds that had to be read from their files. It is bounded
 * by SYMLITE_DISK_CACHE_MB, and any number of processes may share it. */
#pragma once

#include "ingest/elf/file.h"
#include "schema/catalog.h"

/* Zero it. */
struct user_cache {
    char *path;              /* NULL until it is placed */
    char *scratch_directory; /* holds the cache if the user has no place for one */
};

void user_cache_clear(struct user_cache *cache);

/* Set `path` and make its directory. The file itself may not exist. */
bool user_cache_place(struct user_cache *cache, struct error *error);

/* See that the cache has all that `file` can tell of the build `*id`, which is updated. To make
 * room, the least recently used builds go, but never this one nor those `in_use`. */
bool user_cache_admit(struct user_cache *cache, const char *path, const struct elf_file *file,
                      const build_ids *in_use, struct build_id *id, struct error *error);

/* Count a build as used, if it is there. */
void user_cache_touch(const struct user_cache *cache, const struct build_id *id);

/* The cache holds nothing that cannot be made again, so it is thrown away if this failure says
 * that it is damaged. True if it was. */
bool user_cache_discard_damaged(const struct user_cache *cache, enum fault fault,
                                const char *message);
