/* Ingest without an archive or a file system, for the targets that read binaries. No path that an
 * input names is ever opened: whichever companion it asks for, it is offered the same one. */
#pragma once

#include "ingest/elf/file.h"
#include "tests/fuzz/harness.h"

#define INPUT_PATH "/nonexistent/input"

/* Either file stays the caller's, and `companion` may be NULL. Whatever is encoded must decode. */
void ingest_in_memory(const struct elf_file *file, struct elf_file *companion);
