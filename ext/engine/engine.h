/* The state that the SQL functions of one connection share, and the way from an id to its blocks.
 *
 * Nothing watches the archives. Instead each statement searches them anew for each build that it
 * meets, and cached blocks are kept where the layer's digest is still the same. No lock is held
 * between reads. Once a statement has waited in vain for a lock, it waits for no other. */
#pragma once

#include "ext/engine/cache.h"

struct engine {
    struct archive_set archives;
    struct cache cache;
    struct memo *memo; /* may be NULL; its size counts in the cache's */
    struct unpacker unpacker;
    uint64_t statement;           /* counts the statements that have used the engine */
    uint64_t waiting_statement;   /* the one that the archives' patience is spent on */
    size_t references;            /* from SQLite's functions and modules */
    size_t host_holders;          /* of the statements that we keep on the host */
    struct cursor *newest_cursor; /* see sql/table.c */
    bool reading;
    bool is_steady; /* only its owner counts `statement` up, and so has the archives searched again
                     */
};

/* An id with its hash, which a join computes only when the id changes. */
struct build_key {
    struct build_id id;
    uint64_t hash;
};

void build_key_finish(struct build_key *key);

static inline struct build_key build_key_of(const struct build_id *id)
{
    struct build_key key = {*id, 0};
    build_key_finish(&key);
    return key;
}

/* With one reference. The cache's bound comes from SYMLITE_CACHE_MB. */
bool engine_create(sqlite3 *host, struct engine **ret, struct error *error);
void engine_unref(void *engine);

/* Drop the memo. */
void engine_forget(struct engine *engine);

/* Bring the cache within its limit. The memo may then have a quarter. `keep` may be NULL. */
void engine_trim(struct engine *engine, const struct build *keep);

/* Statements on the host are kept only while something that SQLite ends before it closes the
 * connection holds them. */
void engine_hold_host(struct engine *engine);
void engine_release_host(void *engine);

/* archive_set_visit(), refusing to be entered from SQL that it runs itself. */
bool engine_visit(struct engine *engine, const struct build_id *id, archive_visitor *visitor,
                  void *context, struct error *error);

/* May load blocks. Runs a second time if the archive changed under the first. */
typedef bool build_reader(struct engine *engine, struct build *build, void *context,
                          struct error *error);

/* Find the richest copy of a build and run `reader` on it; an unknown build has no layers.
 * Afterwards only pinned blocks are sure to exist. */
bool engine_read(struct engine *engine, const struct build_key *key, build_reader *reader,
                 void *context, struct error *error);

/* Report a block that decodes but refers to what is not there. */
void engine_damaged(struct engine *engine, const struct build *build, struct error *error);

struct block *engine_load_block(struct engine *engine, const struct build *build,
                                struct layer *layer, uint32_t index, struct error *error);

/* For a build_reader: block `number` of a kind, or NULL. */
static inline struct block *engine_block(struct engine *engine, const struct build *build,
                                         struct layer *layer, enum block_kind kind, uint32_t number,
                                         struct error *error)
{
    if (number >= directory_count(layer->directory, kind)) {
        engine_damaged(engine, build, error);
        return NULL;
    }
    uint32_t index = layer->directory->first[kind] + number;
    struct block *block = layer->blocks[index];
    if (!block)
        return engine_load_block(engine, build, layer, index, error);
    block->item.used = true;
    return block;
}
