/* Opening an ELF file, which reads and checks its headers. */
#pragma once

#include "ingest/elf/file.h"

/* Only regular files are opened. FAULT_FORMAT means that it is no ELF file. Messages give the cause
 * without the path. */
bool elf_file_open(const char *path, struct elf_file **ret, struct error *error);

/* The same for part of a scratch file, which nobody else writes. The descriptor is duplicated. */
bool elf_file_open_part(const char *name, int descriptor, uint64_t offset, uint64_t size,
                        struct elf_file **ret, struct error *error);

/* The same for bytes from malloc, which it takes over even on failure. */
bool elf_file_adopt(const char *name, uint8_t *data, size_t size, struct elf_file **ret,
                    struct error *error);
void elf_file_close(struct elf_file *file);
