/* Where a binary's parts are loaded. */
#pragma once

#include "ingest/elf/file.h"
#include "ingest/spans.h"
#include "schema/blocks/directory.h"

/* Whether the program headers give the binary's own file offsets. objcopy rewrites them in a
 * debug-only file; eu-strip leaves them. */
bool elf_offsets_are_true(const struct elf_file *file);

/* Set the sections, whose names point into `file`, and the segments of `loaded`.
 * The caller frees both arrays. These two fail only when memory runs out. */
bool elf_layout(const struct elf_file *file, const struct elf_file *loaded, struct directory *ret);

/* Whether their code or its unwind table differs in size, so that neither is the other's debug
 * file. */
bool elf_code_sizes_differ(const struct elf_file *a, const struct elf_file *b);

/* The executable sections, painted. */
bool elf_code_spans(const struct elf_file *file, spans *ret);

/* What to add to the addresses of `debug` for those of `image`, which prelink may have moved since
 * they were split. `image` may be NULL. */
uint64_t elf_debug_shift(const struct elf_file *image, const struct elf_file *debug);
