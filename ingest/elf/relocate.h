/* Kernel modules and other relocatable files, whose DWARF is wrong until it is relocated. libdw
 * would read it as it is, and libdwfl skips the types that it does not know; both stay silent. */
#pragma once

#include "ingest/elf/tables.h"

/* Apply a section's relocations to its loaded bytes, once. Does nothing unless the file is
 * relocatable. FAULT_FORMAT means a type of relocation that is not known here. */
bool elf_relocate(const struct elf_file *file, const struct elf_section *section,
                  struct bytes bytes, struct error *error);
