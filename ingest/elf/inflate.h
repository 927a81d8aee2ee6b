/* A section's real bytes, however it is compressed. */
#pragma once

#include "ingest/elf/file.h"

/* A zeroed one is empty. The bytes are writable, and last as long as it and its file. */
struct section_data {
    struct bytes bytes;
    bool owned;
};

/* `section` may be NULL. A size that no real data reaches is refused before memory is asked for. */
bool section_load(const struct elf_file *file, const struct elf_section *section,
                  struct section_data *ret, struct error *error);
void section_data_clear(struct section_data *data);

/* Have the kernel supply the pages that another thread is inflating into, ahead of it. That costs
 * as much as inflating does. */
void section_data_fault_in(const struct section_data *data);

/* section_load() in two steps, between which the data has its place and size but no contents. */
bool section_reserve(const struct elf_file *file, const struct elf_section *section,
                     struct section_data *ret, struct error *error);
bool section_fill(const struct elf_file *file, const struct elf_section *section,
                  const struct section_data *data, struct error *error);

/* Open the ELF file that .gnu_debugdata (MiniDebugInfo) holds. */
bool section_open_xz(const struct elf_file *file, const struct elf_section *section,
                     struct elf_file **ret, struct error *error);
