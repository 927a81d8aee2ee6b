/* The per-user cache: the builds that had to be read from their files.
 *
 * A process keeps what it has stored or found in an archive in memory, and shares it with other
 * processes through a file, which SYMLITE_DISK_CACHE_MB bounds. So a file that is deleted, damaged,
 * locked or on a full disk costs time, but never an answer: none of those is a failure here. One
 * thread uses a cache at a time. */
#pragma once

#include "ext/query/archives.h"
#include "ingest/ingest.h"
#include "tools/cache/cache_file.h"

/* Zero it. It must not move once it is shared. */
struct user_cache {
    /* Builds that are found stay in the file and are read from there, which starts sooner. Whoever
     * sets this answers a failed lookup with user_cache_detach(), and then finds the build again.
     */
    bool reads_in_place;
    bool has_no_file; /* all stays in memory */

    struct cache_file file;
    struct archive *memory;
    struct archive *lent[ARCHIVES_MAX_LENT]; /* those of the two that engines read */
    build_ids in_use;                        /* stored or found, and so never evicted */
};

void user_cache_clear(struct user_cache *cache);

/* Put one build into `target`, and give its id. */
typedef bool cache_writer(void *context, struct ingest_target *target, struct build_id *ret,
                          struct error *error);

/* Run `writer` once, and keep its build. The target holds only what this process has stored or
 * found, so call user_cache_find() first: ingest then passes over a file that adds nothing. To make
 * room, the least recently used builds go. */
bool user_cache_store(struct user_cache *cache, cache_writer *writer, void *context,
                      struct build_id *ret, struct error *error);

/* Give a build's record, and count that as a use. It has no layers if the cache lacks the build.
 * The id may be padded, or a Go build id. */
bool user_cache_find(struct user_cache *cache, const struct build_id *id, struct build_record *ret,
                     struct error *error);

/* user_cache_find(), and then visit the archive that holds the build, if any does. The visitor may
 * be called a second time after it has failed. */
bool user_cache_visit(struct user_cache *cache, const struct build_id *id, archive_visitor *visitor,
                      void *context, struct error *error);

/* For a cache_writer: put a build of another archive, which is being read, into the target as `as`.
 */
bool user_cache_take(struct user_cache *cache, struct archive *archive, const struct build_id *id,
                     const struct build_id *as, struct error *error);

static inline bool user_cache_owns(const struct user_cache *cache, const struct archive *archive)
{
    return archive == cache->memory || archive == cache->file.archive;
}

/* Let `engine` read all that has been or will be stored or found, after its other archives. The
 * cache must outlive its lookups. */
void user_cache_share(struct user_cache *cache, struct engine *engine);

/* Stop reading in place. The builds in use are taken into memory, as far as the file still has
 * them. */
void user_cache_detach(struct user_cache *cache);
