/* The form in which archives record paths, and whether a path still leads to the same file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

static inline bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The same file, and unchanged. */
static inline bool same_version(const struct stat *a, const struct stat *b)
{
    return same_file(a, b) && a->st_size == b->st_size && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
           a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

#define SECOND INT64_C(1000000000)

static inline int64_t nanoseconds_of(struct timespec time)
{
    return time.tv_sec % (INT64_MAX / SECOND) * SECOND + time.tv_nsec;
}

/* `path` from the root, without "." and doubled slashes. Links are not followed and ".." is
 * resolved by spelling, so the file need not exist. The caller frees it; NULL when memory runs
 * out. */
char *path_absolute(const char *path);

/* The same, with a relative path taken from `directory`. */
char *path_join(const char *directory, const char *path);

/* TMPDIR if that is absolute, else /tmp. */
const char *temporary_directory(void);

/* Time stamps are coarse: another change could yet get one that is recent. */
bool stamp_is_reliable(struct timespec changed);
