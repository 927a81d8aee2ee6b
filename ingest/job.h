/* What every stage of reading one binary shares: the user's options, and a way to reach them. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "schema/base/error.h"
#include "schema/base/vec.h"

struct archive;
struct build_id;
struct input_set;

struct prefix_map {
    const char *from, *to;
};

/* Zero it for the defaults. The callbacks may be NULL, and may run on several threads at once. */
struct ingest_options {
    unsigned threads; /* 0 for every core */
    bool force;
    bool without_dwarf;             /* only symbols and unwind rules, which is quick */
    strings debug_dirs;             /* searched before /usr/lib/debug */
    const struct input_set *inputs; /* the run's other files, among which to look too */
    const struct build_id *id;      /* to store the file under, if not its own */
    strings labels;
    VEC(struct prefix_map) prefix_maps; /* for source paths; the last that fits is used */
    void (*warn)(void *context, const char *message);
    void (*progress)(void *context, const char *stage, uint64_t done, uint64_t total);
    void (*opened)(const struct stat *status); /* each companion file that is taken */
    void (*wait_to_store)(void *context);      /* between reading a binary and storing it */
    void *context;
};

struct job {
    const struct ingest_options *options;
    const char *name; /* of the input, for messages */
    unsigned threads;
    /* Where a new layer's base is sought, or NULL; and what guards that, or NULL. */
    struct archive *archive;
    pthread_mutex_t *archive_lock;
    atomic_uint warnings;
    atomic_uint missing; /* companion files and units that could not be read */
};

/* Say "NAME: message". A binary with thousands of like faults gets only the first few. */
void job_warn(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Say how many warnings were held back, if any. */
void job_finish(struct job *job);

void job_progress(const struct job *job, const char *stage, uint64_t done, uint64_t total);
