/* The paths at which a companion file may lie, likeliest first. */
#pragma once

#include "ingest/elf/file.h"
#include "ingest/job.h"

struct companion {
    const char *near;      /* the path of the file that refers to it */
    const char *name;      /* as that file gives it, or NULL */
    const char *directory; /* where a relative name started from at build time, or NULL */
    struct bytes id;       /* to try in build-id folders, or none */
    const char *suffix;    /* of its name there */

    /* False, with the cause, for a file that is not the one. */
    bool (*accept)(void *context, const struct elf_file *file, bool found_by_id,
                   struct error *cause);
    void *context;
};

struct debug_paths {
    strings by_id, by_name;
};

/* False when memory runs out. */
bool debug_paths_list(const struct ingest_options *options, const struct companion *wanted,
                      struct debug_paths *ret);
