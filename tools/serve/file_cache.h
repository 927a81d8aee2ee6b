/* The files that have been made, under a bound on their size. Requests for one that is being made
 * wait for it. Any thread may call these. */
#pragma once

#include <pthread.h>

#include "ext/query/outline.h"
#include "tools/serve/routes.h"

struct cached_file;

/* Set the first two, and give the others their initializers. */
struct file_cache {
    uint64_t limit;
    void (*say)(const char *format, ...);
    pthread_mutex_t lock;
    pthread_cond_t has_changed;
    VEC(struct cached_file *) files; /* the last that was used comes last */
    unsigned makers;
};

/* The caller closes *ret. */
bool file_cache_get(struct file_cache *cache, enum route_kind kind,
                    const struct build_outline *build, int *ret, uint64_t *ret_size,
                    struct error *error);

void file_cache_clear(struct file_cache *cache);
