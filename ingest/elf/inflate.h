/* A section's real bytes in memory, however it is compressed. */
#pragma once

#include "ingest/elf/file.h"

enum { HUGE_PAGE_SIZE = 2 << 20 };

/* A zeroed one is empty. The bytes are writable, and last as long as it and its file. */
struct section_data {
    struct bytes bytes;
    bool owned;
};

/* `section` may be NULL. A size that no real data reaches is refused before memory is asked for. */
bool section_load(const struct elf_file *file, const struct elf_section *section,
                  struct section_data *ret, struct error *error);
void section_data_clear(struct section_data *data);

/* Room for a section that the caller will fill. It takes memory only as it is written. */
bool section_data_create(const struct elf_section *section, size_t size, struct section_data *ret,
                         struct error *error);

/* Have the kernel supply the huge page at `offset`, before another thread writes there. */
void section_data_fault_in(const struct section_data *data, size_t offset);

/* Give back the huge pages from the one that holds `start` up to the one that holds `end`. Nothing
 * before `end` may be used again. */
void section_data_release(const struct section_data *data, size_t start, size_t end);

/* Open the ELF file that .gnu_debugdata (MiniDebugInfo) holds. */
bool section_open_xz(const struct elf_file *file, const struct elf_section *section,
                     struct elf_file **ret, struct error *error);
