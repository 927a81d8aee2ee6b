/* Finding the other files in which a binary's debug information lives. None is ever taken on its
 * name alone: each must match by id or checksum. */
#pragma once

#include "ingest/elf/debug_paths.h"
#include "schema/base/build_id.h"

/* Try each path where it may be. If none has it, the fault is FAULT_NOT_FOUND, and the message
 * says what was wrong with the first file that was turned down, or "not found". */
bool companion_find(const struct job *job, const struct companion *wanted, struct elf_file **ret,
                    struct error *error);

/* A stripped binary's debug file, by its build id or its .gnu_debuglink. If there is none, *ret is
 * NULL and `absence` has something to tell the user or an empty message. False when memory runs
 * out. */
bool companion_debug_file(const struct job *job, const struct elf_file *binary,
                          struct elf_file **ret, struct error *absence);

/* The same for the file that dwz shares between binaries, in the GNU or the DWARF 5 form. The
 * message is empty if `debug` needs none. */
bool companion_shared_file(const struct job *job, const struct elf_file *debug,
                           struct elf_file **ret, struct error *absence);

/* That file's build id; empty if `debug` needs none, or names it by a checksum. */
void companion_shared_id(const struct elf_file *debug, struct build_id *ret);
