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

bool is_file_mapping(const struct snapshot *snapshot, const struct mapping *mapping);

/* Whether a mapping lies in one of its segments, and not in a gap between them. */
bool image_holds(const struct image *image, const struct mapping *mapping);

/* A mapping that names its file. That is its first, unless that was replaced by a copy in huge
 * pages. */
const struct mapping *image_source(const struct snapshot *snapshot, const struct mapping *first,
                                   const struct image *image);

/* Whether a mapping starts with an ELF header and an id, but the program headers cannot be read. So
 * it is in a core if BOLT has moved them. */
bool image_lacks_segments(const struct snapshot *snapshot, const struct mapping *mapping,
                          struct build_id *ret);

/* The id from its notes; empty if they have none or are out of reach. */
void image_id(const struct snapshot *snapshot, const struct image *image, struct build_id *ret);

/* Put its file together again from memory, without section headers. The caller frees the data. */
bool image_copy(const struct snapshot *snapshot, const struct image *image, struct buffer *ret,
                struct error *error);
