/* The ways in which ELF files get into an input set. Each reports what fails through the set's
 * events, and adds what it can. One thread calls them, and no other runs meanwhile. */
#pragma once

#include "ingest/inputs/set.h"

/* An ELF file, a package, or a directory. In a directory, all that is neither ELF nor named like a
 * package is passed over, and links to directories are not followed. */
void gather_path(struct input_set *set, const char *path);

/* The ELF members of a .deb, .rpm, .apk, tar or zip file, and of those inside it, under the paths
 * at which they would be installed. FAULT_FORMAT means that it is none of these. */
bool gather_package(struct input_set *set, const char *path, struct error *error);
bool is_named_like_package(const char *name);

/* Every ELF file that a process has mapped, deleted ones too, and its vDSO. */
void gather_process(struct input_set *set, pid_t pid);

/* A build's debug file, binary and dwz file from the servers of DEBUGINFOD_URLS. It changes the
 * environment while it runs. */
void gather_debuginfod(struct input_set *set, const struct build_id *id);

/* For a regular file. */
bool starts_like_elf(const char *path, bool *ret, struct error *error);

/* Put "NAME: " before the message, and report it. */
static inline void gather_failed(struct input_set *set, const char *name, struct error *error)
{
    error_prefix(error, "%s", name);
    set->events.failed(set->events.context, name, error);
}
