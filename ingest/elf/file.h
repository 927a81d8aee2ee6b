/* An ELF file, checked: every section's bytes lie inside it. Bytes are copied into memory when they
 * are first asked for, and are writable there, so relocations can be applied in place. Threads may
 * share a file once it is open. */
#pragma once

#include <gelf.h>

#include "schema/base/bytes.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"

enum { MACHINE_LOONGARCH = 258 }; /* not in every elf.h */

struct elf_section {
    const char *name;
    GElf_Shdr header; /* in a relocatable file, sh_addr is the address that we gave it */
};

struct elf_file {
    char *path;
    uint8_t *memory; /* room for all of it, but only what the functions below give is filled in */
    size_t size;
    struct lazy_copy *copy; /* whose memory that is; NULL if it is from malloc, and whole */
    GElf_Ehdr header;
    bool big_endian;
    uint8_t address_size;
    /* By ELF index. A file without section headers gets some made from its segments. */
    VEC(struct elf_section) sections;
    bool made_sections;
    VEC(GElf_Phdr) segments;
};

/* Fail if any of its bytes could not be read, or the file had changed by then. Zeros were given in
 * their place, so ask before keeping or trusting anything that was made of them. Accepts NULL. */
bool elf_file_check(const struct elf_file *file, struct error *error);

/* None if they are not all inside the file. */
struct bytes elf_file_bytes(const struct elf_file *file, uint64_t offset, uint64_t size);

/* Give the whole file to `take`, in pieces of a fixed size that are not kept in memory. False when
 * memory runs out. */
bool elf_file_scan(const struct elf_file *file, void (*take)(void *context, struct bytes piece),
                   void *context);

/* Copy bytes that are inside the file, without keeping them in its memory. */
bool elf_file_read(const struct elf_file *file, uint64_t offset, uint8_t *out, size_t size,
                   struct error *error);

/* The first such section that has bytes, or NULL. `file` may be NULL. */
const struct elf_section *elf_section_named(const struct elf_file *file, const char *name);
const struct elf_section *elf_section_of_type(const struct elf_file *file, uint32_t type);

/* The same for .debug_NAME, or .zdebug_NAME. */
const struct elf_section *elf_debug_section(const struct elf_file *file, const char *name);

/* The section of that index, or NULL. */
static inline const struct elf_section *elf_section_at(const struct elf_file *file, uint64_t index)
{
    return index && index < file->sections.count ? &file->sections.items[index] : NULL;
}

/* As they are in the file, so maybe compressed. None if `section` is NULL or SHT_NOBITS. */
struct bytes elf_section_bytes(const struct elf_file *file, const struct elf_section *section);

/* How many those are, without reading them. */
size_t elf_section_size(const struct elf_file *file, const struct elf_section *section);

/* The loaded bytes from `address` to the end of its section, or none. */
struct bytes elf_bytes_at(const struct elf_file *file, uint64_t address);

/* The value of an entry of the dynamic segment, or 0. */
uint64_t elf_dynamic_value(const struct elf_file *file, uint64_t tag);

/* NULL if it has none that could name a file. */
const char *elf_soname(const struct elf_file *file);

static inline bool elf_section_is_code(const struct elf_section *section)
{
    return (section->header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == (SHF_ALLOC | SHF_EXECINSTR);
}

/* Its end, or the end of the address space. */
static inline uint64_t elf_section_end(const struct elf_section *section)
{
    return section->header.sh_addr +
           MIN(section->header.sh_size, UINT64_MAX - section->header.sh_addr);
}

/* Whether anything of it is ever loaded. Not so for .dwo, .dwp and dwz files. */
bool elf_has_layout(const struct elf_file *file);

/* Whether BOLT has rewritten it. */
bool elf_is_rewritten(const struct elf_file *file);

/* Whether it has units of DWARF. */
bool elf_has_dwarf(const struct elf_file *file);

/* Whether it describes a binary's code without holding it. */
bool elf_is_debug_only(const struct elf_file *file);

/* A string table without any bytes after its last NUL, so that every offset in it is a string. */
struct bytes string_table_trim(struct bytes table);

/* The string at `offset` of a trimmed table, or NULL. */
static inline const char *string_table_get(struct bytes table, uint64_t offset)
{
    return offset < table.size ? (const char *)table.data + offset : NULL;
}
