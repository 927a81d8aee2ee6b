/* From a DIE to the function that it stands for, and from a file number to its path. Both may lie
 * in other units, or in the file that dwz shares. */
#pragma once

#include "ingest/dwarf/worker.h"

/* A function's names and declaration, gathered along its references. Any may be missing. */
struct description {
    const char *name, *linkage_name;
    uint32_t decl_file, decl_line;
};

bool origin_describe(struct worker *worker, struct die die, struct description *ret);

/* `name` may be NULL. */
bool origin_register(struct worker *worker, const char *name, const struct description *description,
                     struct identity *ret);

/* Both of those for an inlined function, cached. */
bool origin_identify(struct worker *worker, struct die die, struct identity *ret);

/* The line header that a unit names; NULL if there is none or it is damaged. */
bool origin_line_header(struct worker *worker, struct die_unit *unit, struct line_header **ret);

bool origin_add_file(struct worker *worker, struct line_header *header, struct line_file *file);

/* The model's id of a file of `header`, which may be NULL; 0 if there is no such file. */
static inline bool origin_file(struct worker *worker, struct line_header *header, uint64_t number,
                               uint32_t *ret)
{
    struct line_file *file =
        header && number < header->files.count ? &header->files.items[number] : NULL;
    if (file && !file->id && file->name && !origin_add_file(worker, header, file))
        return false;
    *ret = file ? file->id : 0;
    return true;
}

/* Free the line headers that have been read. */
void origins_forget_tables(struct worker *worker);

void origins_clear(struct worker *worker);
