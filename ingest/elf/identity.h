/* What an ELF file is a build of. */
#pragma once

#include "ingest/elf/file.h"
#include "schema/archive/record.h"

/* The notes' contents, or no bytes. */
struct bytes elf_gnu_build_id(const struct elf_file *file);
struct bytes elf_go_build_id(const struct elf_file *file);

/* The same in one section or segment of notes. */
struct bytes notes_gnu_build_id(struct reader notes, uint64_t alignment);
struct bytes notes_go_build_id(struct reader notes, uint64_t alignment);

/* Whether the id that elf_identify() gave is a hash, and not from a note. */
bool elf_id_is_hashed(const struct elf_file *file, const struct build_record *identity);

/* Set the record's id, Go id and architecture. The id is the GNU build id, else one made from the
 * Go build id, else a hash of the loaded bytes. FAULT_NOT_FOUND is a debug-only file with none of
 * these. Its id is then a hash of the file itself, which is not its binary's. */
bool elf_identify(const struct elf_file *file, struct build_record *ret, struct error *error);

struct elf_header;

/* The class, byte order and machine that a record's `arch` stands for. False if it does not say. */
bool elf_architecture_named(const char *arch, struct elf_header *ret);
