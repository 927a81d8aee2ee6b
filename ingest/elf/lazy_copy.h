/* A copy in memory of a part of a file, each piece of which is read when it is first wanted. What
 * cannot be read is zeros, and `file` then has the problem. Threads may share one. */
#pragma once

#include <pthread.h>

#include "ingest/stable_file.h"

enum { LAZY_COPY_LOCKS = 16 };

struct lazy_copy {
    struct stable_file file;
    uint64_t start; /* in the file */
    size_t size;
    uint8_t *data; /* writable */
    pthread_mutex_t locks[LAZY_COPY_LOCKS];
    atomic_uint *loaded_counts; /* of pieces, for each stretch of them */
    atomic_bool is_loaded[];    /* for each piece */
};

/* Takes over `file`, even on failure. NULL when memory runs out. */
struct lazy_copy *lazy_copy_create(struct stable_file *file, uint64_t start, uint64_t size);
void lazy_copy_destroy(struct lazy_copy *copy);

/* Have these bytes of `data` filled in. They must lie inside it. */
void lazy_copy_load(struct lazy_copy *copy, size_t offset, size_t size);
