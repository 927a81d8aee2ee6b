/* A regular file that must stay as it was when it was opened.
 *
 * Users' files are read and never mapped: a mapping shows each change at once, and raises SIGBUS
 * when the file is cut short. Threads may share one. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "schema/base/bytes.h"
#include "schema/base/error.h"

struct stable_file {
    int descriptor;
    char *path;         /* NULL for a scratch file, which is not watched */
    struct stat status; /* when it was opened */
    atomic_int problem; /* the first: an errno value, or -1 if the file has changed */
};

/* Take over a descriptor, even on failure. `path` is copied. Messages here lack it. */
bool stable_file_adopt(int descriptor, const char *path, struct stable_file *ret,
                       struct error *error);
void stable_file_close(struct stable_file *file);

/* Read exactly these bytes. After any failure, all reads fail. */
bool stable_file_read(struct stable_file *file, uint64_t offset, void *buffer, size_t size);

/* Fail with the cause, if any read has failed. */
bool stable_file_check(const struct stable_file *file, struct error *error);

/* For those who read a descriptor themselves, and ask afterwards: whether it is a regular file that
 * has been written since `before` was taken. Deleting, replacing or renaming it is no change. */
bool file_has_changed(int descriptor, const char *path, const struct stat *before);

/* Yields false. */
bool fail_changed(struct error *error);
