/* How large an archive's file will be, asked inside a transaction that has deleted from it. */
#pragma once

#include "schema/archive/archive.h"

/* The bytes of the pages that are in use. With auto_vacuum, which every file has that symlite made,
 * that is exactly the file's size after the commit. Cheap enough to ask after each deletion. */
bool archive_size_after_commit(struct archive *archive, int64_t *ret, struct error *error);

/* The file's size after the commit and a VACUUM. It is measured on a copy in memory. */
bool archive_size_after_vacuum(struct archive *archive, int64_t *ret, struct error *error);
