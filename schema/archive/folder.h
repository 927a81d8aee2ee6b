/* Which files of a directory may be archives. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"

/* Shorter runs of hex digits are more likely dates or words than ids. */
enum { NAMED_ID_MIN_SIZE = 8 };

/* What may follow the id in the name of a build's own archive. */
enum { ARCHIVE_SUFFIXES = 4 };
extern const char *const archive_suffixes[ARCHIVE_SUFFIXES];

/* Append them, sorted. Those that are named after a build id only with `all`. */
bool archive_folder_list(const char *path, bool all, strings *ret, bool *ret_has_named,
                         struct error *error);

/* The same for all. */
bool list_archives_in(const char *path, strings *ret, struct error *error);

/* A directory may hold other things too. Only a file that is named like this must be a database. */
bool is_named_like_archive(const char *path);
