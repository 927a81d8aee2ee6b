/* Where builds are looked for and put, and what has been found so far. */
#pragma once

#include "ext/query/build_names.h"
#include "ext/query/handle.h"
#include "ext/query/inventory.h"
#include "ingest/inputs/clues.h"
#include "schema/base/intern.h"
#include "tools/builds/machine.h"
#include "tools/cache/user_cache.h"

/* --module PATH=BUILD, or --kernel BUILD. */
struct named_module {
    char *path;
    struct build_id id;
    bool is_used;
};

/* Any may be NULL. */
struct finder_events {
    void *context;
    void (*warn)(void *context, const char *message);
    /* A file was found and read, or with `failure` could not be. */
    void (*stored)(void *context, const char *name, const struct ingest_result *result,
                   const struct error *failure);
    void (*opened)(const struct stat *status);
    void (*progress)(void *context, const char *name, const char *stage, uint64_t done,
                     uint64_t total);
};

/* Zero it and set the first group. It must not move once it is open. */
struct finder {
    const char *archive;          /* NULL for SYMLITE_PATH and the user's cache */
    struct ingest_target *target; /* if set, builds go there and not into the cache */
    bool trusts_paths, uses_debuginfod;
    struct ingest_options ingest;
    struct finder_events events;

    struct symlite *handle;
    struct user_cache cache;
    struct machine machine;
    struct finder *rivals; /* see rivals.h; NULL until there is one */
    VEC(struct named_module) named;
    struct intern sought;       /* what has been looked for on this machine */
    VEC(struct build_id) found; /* for each of those: the id that answers, or none */

    /* A copy of the archives' lists of paths, taken when it is first needed. */
    struct inventory inventory;
    bool is_fresh;
    double fresh_until;
    struct error inventory_failure;
};

bool finder_open(struct finder *finder, struct error *error);
void finder_close(struct finder *finder);

/* Whether builds are taken from this machine. */
static inline bool finder_searches(const struct finder *finder)
{
    return !finder->archive || finder->target;
}

/* Let another engine read the same builds. The finder must outlive its lookups. */
bool finder_share(struct finder *finder, struct engine *engine, struct error *error);

__attribute__((format(printf, 2, 3))) void finder_warn(const struct finder *finder,
                                                       const char *format, ...);

/* The id that is kept for a key, which is empty at first. It is valid until the next call. */
bool finder_remember(struct finder *finder, struct bytes key, struct build_id **ret,
                     bool *ret_is_new, struct error *error);

/* A build has come into the target or the cache; with NULL, any number may have. */
void finder_note_stored(struct finder *finder, const struct build_id *id);

/* Put one build into the target or the cache. */
bool finder_store(struct finder *finder, cache_writer *writer, void *context, struct build_id *ret,
                  struct error *error);
