/* The headers of an ELF file, in the host's byte order and with 64 bits. */
#pragma once

#include "ingest/elf/file.h"

/* Fill in `header`, `sections` and `segments`, and check that what they describe is in the file. */
bool elf_read_headers(struct elf_file *file, struct error *error);
