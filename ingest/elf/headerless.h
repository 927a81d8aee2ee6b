/* Files whose section headers were stripped away. */
#pragma once

#include "ingest/elf/file.h"

/* Give `file` a section for each loaded segment and note, and .dynsym and .dynstr if its dynamic
 * segment leads to them. False when memory runs out. */
bool elf_make_sections(struct elf_file *file);
