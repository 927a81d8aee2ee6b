/* What a `struct symlite_process` is. */
#pragma once

#include <pthread.h>

#include "ext/query/status.h"
#include "ingest/inputs/maps.h"
#include "schema/base/build_id.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"
#include "tools/live/symlite_live.h"

/* The id of a file that has none of its own is a hash of it, which is worth keeping. */
struct hashed_file {
    struct stat status;
    struct build_id id;
};

/* A module as the mappings show it. */
struct found_module {
    const struct snapshot *snapshot;
    const struct mapping *mapping; /* its first, or the one that names its file */
    const struct image *image;     /* NULL if its headers cannot be read */
    bool has_own_id, is_hash_of_file;
    uint64_t *file_offset; /* of the module, which identify() corrects if that is part of a file */
};

struct symlite_process {
    struct symlite_map *map;
    pid_t pid; /* 0 for whichever calls, even after a fork */
    uint32_t flags;
    struct core *core; /* NULL if it is running */
    pthread_mutex_t refresh_lock;
    VEC(struct hashed_file) hashed;

    /* May change the id by which a module's build is looked up, or empty it. Usually NULL. */
    bool (*identify)(void *context, const struct found_module *module, struct build_id *id,
                     struct error *error);
    void *identify_context;
};

static inline enum symlite_status live_fail(const struct error *error)
{
    return symlite_fail((enum symlite_status)error->fault, error->message);
}
