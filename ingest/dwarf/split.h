/* Split DWARF: finding a skeleton's unit in a .dwp package, a .dwo file or an object file. */
#pragma once

#include <pthread.h>

#include "ingest/dwarf/attributes.h"
#include "ingest/dwarf/split_files.h"
#include "ingest/job.h"

/* What the threads share. Zero it and set the first five. The package is looked for when the
 * first skeleton is met. */
struct split_context {
    struct job *job;
    const struct elf_file *image, *debug; /* `image` may be NULL */
    pthread_mutex_t lock;
    struct split_files files;
    bool has_one_unit; /* in `debug`; set before the threads start */
    bool searched;
    struct elf_file *package_file;
    struct debug_sections package;
};

/* A zeroed one is closed. */
struct split_unit {
    struct handle handle;
    struct unit_header header;
    struct die die;
    struct split_loan loan; /* zeroed for a unit of the package */
};

struct skeleton {
    uint64_t id;
    const char *name, *directory; /* the directory may be NULL */
};

/* FAULT_NOT_FOUND comes with a message that names the missing file. */
bool split_unit_open(struct split_context *context, const struct skeleton *skeleton,
                     struct split_unit *ret, struct error *error);
void split_unit_close(struct split_unit *unit);
void split_context_clear(struct split_context *context);
