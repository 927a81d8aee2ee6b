/* Taking builds from this machine, or from debuginfod, into the finder's target or cache. A file
 * that cannot be read is told to the finder's events, and is no failure here. */
#pragma once

#include "tools/builds/finder.h"

struct identified_file {
    struct build_record record; /* its ids and architecture */
    bool has_own_id;            /* else that is a hash */
};

/* False for what is not there, or is no ELF file. */
bool identify_file(const char *path, struct identified_file *ret);

bool file_has_id(const char *path, const struct build_id *id);

/* A log's path may be relative to a directory that it does not name. */
static inline const char *recorded_path(const struct module_clues *clues)
{
    return clues->path[0] == '/' || !clues->mapped_path ? clues->path : clues->mapped_path;
}

/* Look for the build with this id, which the clues may say where to find, unless the archives have
 * all of it. *ret is the id that answers for it, or empty if it is nowhere. */
bool supply_build(struct finder *finder, const struct module_clues *clues,
                  const struct build_id *id, struct build_id *ret, struct error *error);

/* Store the file at `location`, which a process had at `path`. */
bool supply_file(struct finder *finder, const char *location, const char *path,
                 struct build_id *ret, struct error *error);

/* The same for an ELF file that is in memory. */
bool supply_image(struct finder *finder, struct bytes image, const char *path, struct build_id *ret,
                  struct error *error);

/* Store the kernel or a module of a kallsyms list. `kernel` is the kernel's id, and `id` the
 * part's, which for a module may be empty. */
bool supply_kernel_part(struct finder *finder, const struct kallsyms *list,
                        const struct kernel_part *part, const struct build_id *kernel,
                        const struct build_id *id, struct build_id *ret, struct error *error);
