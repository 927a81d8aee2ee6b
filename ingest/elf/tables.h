/* The records of ELF's tables, of either class and byte order. They are read from bytes, not
 * through libelf, since a table may be compressed or have no section header, and threads share a
 * file. */
#pragma once

#include "ingest/elf/inflate.h"

struct elf_symbols {
    const struct elf_file *file;
    struct section_data entries, names;
    struct bytes trimmed_names, extended_indexes;
    size_t count;
};

struct elf_symbol {
    const char *name;
    uint64_t value; /* an address, in a relocatable file too */
    uint64_t size;
    const struct elf_section *section; /* NULL if undefined, absolute or common */
    uint8_t type, binding;
    bool defined;
};

/* With no `section` the table is empty. */
bool elf_symbols_open(const struct elf_file *file, const struct elf_section *section,
                      struct elf_symbols *ret, struct error *error);
void elf_symbols_close(struct elf_symbols *table);

/* Beyond the table's end lies the undefined, nameless symbol. */
struct elf_symbol elf_symbol_at(const struct elf_symbols *table, uint64_t index);

struct elf_relocation {
    uint64_t offset, symbol, addend;
    uint32_t type;
};

/* `entries` reads a SHT_RELA section if `has_addend`, else a SHT_REL one. False at the end. */
bool elf_next_relocation(const struct elf_file *file, struct reader *entries, bool has_addend,
                         struct elf_relocation *ret);

struct elf_note {
    struct bytes owner; /* without NULs */
    struct bytes data;
    uint32_t type;
};

/* `alignment` is the section's or segment's. False at the end. */
bool elf_next_note(struct reader *notes, uint64_t alignment, struct elf_note *ret);
