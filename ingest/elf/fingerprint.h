/* Taking a binary's fingerprint. */
#pragma once

#include "ingest/elf/file.h"
#include "schema/blocks/fingerprint.h"

/* `image` has the loaded bytes and may be NULL; `debug` may be the same file. False when memory
 * runs out. */
bool elf_fingerprint(const struct elf_file *image, const struct elf_file *debug, bool id_is_hashed,
                     struct fingerprint *ret);

/* Add what serves only to compare the file with a copy that has no section headers. Such a copy
 * never makes reading the file needless, so this can wait until then. */
bool elf_fingerprint_finish(const struct elf_file *image, struct fingerprint *fingerprint);
