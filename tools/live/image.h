/* An ELF file as it is loaded in a process. */
#pragma once

#include <elf.h>

#include "tools/live/snapshot.h"

enum { IMAGE_MAX_SEGMENTS = 64 };

struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segments[IMAGE_MAX_SEGMENTS];
    uint64_t start, end, bias;
};

/* Read the headers at the start of a mapping. False unless they are of a 64-bit ELF file that is
 * loaded there to be run, and not merely mapped to be read. */
bool image_read(const struct snapshot *snapshot, const struct mapping *mapping, struct image *ret);

/* The id from its notes; empty if they have none or are out of reach. */
void image_id(const struct snapshot *snapshot, const struct image *image, struct build_id *ret);

/* Put its file together again from memory, without section headers. The caller frees the data. */
bool image_copy(const struct snapshot *snapshot, const struct image *image, struct buffer *ret,
                struct error *error);
