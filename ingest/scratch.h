/* Files that this process writes for its own use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A descriptor of a new file in temporary_directory(), or -1 with errno set. The file is unlinked
 * at once, so that no signal can leave it behind. `ret_path` may be NULL; else it gets the path
 * that the file had, which the caller frees. */
int scratch_create(char **ret_path);

/* A write beyond RLIMIT_FSIZE would end the process with a signal. If false, errno is EFBIG. */
bool may_write_file_of(uint64_t size);
