/* The state that the SQL functions of one connection share, and the way from an id to its blocks.
 *
 * A build is sought in the archives when it is first met, and again after engine_refresh(). What is
 * cached of its layers stays in use if their digests are the same. No lock is held between reads.
 */
#pragma once

#include "ext/engine/cache.h"
#include "ext/engine/name_table.h"
#include "ext/engine/watch.h"
#include "schema/blocks/decoder.h"

struct engine {
    struct archive_set archives;
    struct cache cache;
    struct block_decoder decoder;
    struct archive *locked; /* during a read, once it has needed a block */
    struct watch watch;
    struct name_table names;
    uint64_t generation; /* counts, from 1, the calls of engine_refresh() */
    size_t references;   /* from SQLite's functions and modules */
    size_t host_holders; /* of the statements that we keep on the host */
    bool reading;
    bool trusts_paths; /* for the mappings of a map that have no id */
};

/* With one reference. The cache's bound comes from SYMLITE_CACHE_MB. */
bool engine_create(sqlite3 *host, struct engine **ret, struct error *error);
void engine_unref(void *engine);

/* The archives may have changed. This is the only way in which the engine learns of that. */
void engine_refresh(struct engine *engine);

/* A job begins, such as a cursor or a batch: refresh if the watch says so. Once a job has waited in
 * vain for a lock, it waits for no other. */
void engine_begin(struct engine *engine);

/* Statements on the host are kept only while something that SQLite ends before it closes the
 * connection holds them. */
void engine_hold_host(struct engine *engine);
void engine_release_host(void *engine);

/* archive_set_visit(), refusing to be entered from SQL that it runs itself. */
bool engine_visit(struct engine *engine, const struct build_id *id, archive_visitor *visitor,
                  void *context, struct error *error);

/* name_table_match(), with a table as new as the last refresh. */
bool engine_match_name(struct engine *engine, enum name_kind kind, const char *text, build_ids *ret,
                       struct error *error);

/* May load blocks. Runs a second time if the archive changed under the first. */
typedef bool build_reader(struct engine *engine, struct build *build, void *context,
                          struct error *error);

/* Find the richest copy of a build and run `reader` on it; an unknown build has no layers.
 * Afterwards only items that are held are sure to exist. */
bool engine_read(struct engine *engine, const struct build_key *key, build_reader *reader,
                 void *context, struct error *error);

/* For a build_reader: the build's archive, which stays locked until the reader returns; or NULL. */
struct archive *engine_archive(struct engine *engine, const struct build *build,
                               struct error *error);
