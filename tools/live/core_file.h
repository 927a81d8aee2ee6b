/* A core dump's bytes, from a file that may be compressed with zstd. */
#pragma once

#include "ingest/stable_file.h"
#include "schema/base/bytes.h"

/* The file, unpacked if need be. Messages lack the path. */
bool core_file_open(const char *path, struct stable_file **ret, struct error *error);
void core_file_close(struct stable_file *file);

/* How many of these bytes the file has. */
uint64_t core_file_extent(const struct stable_file *file, uint64_t offset, uint64_t size);

/* Replace the buffer's contents with as many of these bytes as the file has. */
bool core_file_read(struct stable_file *file, uint64_t offset, uint64_t size, struct buffer *ret,
                    struct error *error);
