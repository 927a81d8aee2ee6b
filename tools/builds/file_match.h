/* Whether an archive's build is that of a file on this machine. */
#pragma once

#include "ext/query/archives.h"
#include "ingest/elf/file.h"

/* *ret is false if another program, or another edit of this one, is stored under the file's id. */
bool file_is_stored_program(struct engine *engine, const struct elf_file *file, bool *ret,
                            struct error *error);
