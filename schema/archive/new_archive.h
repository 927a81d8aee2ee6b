/* Making an archive's file. */
#pragma once

#include <sys/types.h>

/* If nothing is at `path`, put there an archive with no builds, whose mode is `mode` less the
 * umask. It appears whole, so neither a reader nor a crash ever finds an empty file. Where that
 * cannot be done, nothing is: archive_open() then makes the file in place, or says why not. */
void new_archive_create(const char *path, mode_t mode);
