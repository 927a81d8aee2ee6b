/* A section's real bytes from first to last, however it is compressed. */
#pragma once

#include "ingest/elf/file.h"

/* Deflate cannot pass 1,032 to 1, and real DWARF stays below 50 with any method. */
enum { MAX_INFLATION = 1100 };

static inline uint64_t inflated_size_limit(uint64_t stored_size)
{
    return stored_size * MAX_INFLATION + (16 << 20);
}

/* `section` may be NULL, here and below. */
bool section_is_compressed(const struct elf_file *file, const struct elf_section *section);

/* One thread uses it at a time. The file must outlive it. */
struct section_stream;

/* A size that no real data reaches is refused. */
bool section_stream_open(const struct elf_file *file, const struct elf_section *section,
                         struct section_stream **ret, struct error *error);
void section_stream_close(struct section_stream *stream);

/* Of all its real bytes. */
size_t section_stream_size(const struct section_stream *stream);

/* The next `size` bytes, which must not go past the end. Damage may show only with the last. */
bool section_stream_read(struct section_stream *stream, uint8_t *out, size_t size,
                         struct error *error);
