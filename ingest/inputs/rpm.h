/* The headers of an .rpm file: its digest, and the list of files that a payload of format 6 refers
 * to. libarchive reads neither. */
#pragma once

#include "ingest/inputs/digests.h"

struct rpm_file {
    const char *directory, *name, *symlink; /* the last is NULL unless it is one */
    uint64_t size;                          /* in the payload */
    uint64_t inode;                         /* with its device; 0 if it can have no hard links */
    uint32_t holder; /* of its bytes: itself, or the last of its hard links */
    bool is_regular;
};

/* Zero it. */
struct rpm {
    struct buffer headers; /* from the file's start, until they are whole */
    bool is_in_payload;
    struct digest digest;
    VEC(struct rpm_file) files;
};

/* Give it all of an .rpm file, in order. */
bool rpm_add(struct rpm *rpm, struct bytes bytes, struct error *error);
bool rpm_finish(struct rpm *rpm, struct error *error);

/* Fill in `files`, once the payload has begun. */
bool rpm_list_files(struct rpm *rpm, struct error *error);
void rpm_clear(struct rpm *rpm);
