#include "ingest/elf/file.h"

#include <limits.h>

#include <stdio.h>

#include "ingest/elf/lazy_copy.h"

enum { SCAN_SIZE = 256 << 10 };

static bool inside(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    return offset <= file->size && size <= file->size - offset;
}

struct bytes string_table_trim(struct bytes table)
{
    const uint8_t *last = table.size ? memrchr(table.data, 0, table.size) : NULL;
    table.size = last ? (size_t)(last - table.data) + 1 : 0;
    return table;
}

struct bytes elf_file_bytes(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    if (!inside(file, offset, size))
        return (struct bytes){0};
    if (file->copy)
        lazy_copy_load(file->copy, (size_t)offset, (size_t)size);
    return (struct bytes){file->memory + offset, (size_t)size};
}

bool elf_file_scan(const struct elf_file *file, void (*take)(void *context, struct bytes piece),
                   void *context)
{
    struct lazy_copy *copy = file->copy;
    uint8_t *buffer = copy ? malloc(SCAN_SIZE) : NULL;
    if (copy && !buffer)
        return false;
    for (size_t at = 0; at < file->size; at += SCAN_SIZE) {
        struct bytes piece = {copy ? buffer : file->memory + at, MIN(SCAN_SIZE, file->size - at)};
        if (copy && !stable_file_read(&copy->file, copy->start + at, buffer, piece.size))
            break;
        take(context, piece);
    }
    free(buffer);
    return true;
}

bool elf_file_read(const struct elf_file *file, uint64_t offset, uint8_t *out, size_t size,
                   struct error *error)
{
    if (file->copy)
        stable_file_read(&file->copy->file, file->copy->start + offset, out, size);
    else
        memcpy(out, file->memory + offset, size);
    return elf_file_check(file, error);
}

bool elf_file_check(const struct elf_file *file, struct error *error)
{
    return !file || !file->copy || stable_file_check(&file->copy->file, error);
}

static bool has_bytes(const struct elf_file *file, const struct elf_section *section)
{
    return section && section->header.sh_type != SHT_NOBITS &&
           section->header.sh_type != SHT_NULL &&
           inside(file, section->header.sh_offset, section->header.sh_size);
}

size_t elf_section_size(const struct elf_file *file, const struct elf_section *section)
{
    return has_bytes(file, section) ? (size_t)section->header.sh_size : 0;
}

struct bytes elf_section_bytes(const struct elf_file *file, const struct elf_section *section)
{
    if (!has_bytes(file, section))
        return (struct bytes){0};
    return elf_file_bytes(file, section->header.sh_offset, section->header.sh_size);
}

const struct elf_section *elf_section_named(const struct elf_file *file, const char *name)
{
    for (size_t i = 1; file && i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        if (!strcmp(section->name, name) && elf_section_size(file, section))
            return section;
    }
    return NULL;
}

const struct elf_section *elf_debug_section(const struct elf_file *file, const char *name)
{
    char plain[64], packed[64];
    snprintf(plain, sizeof(plain), ".debug_%s", name);
    snprintf(packed, sizeof(packed), ".zdebug_%s", name);
    return elf_section_named(file, plain) ?: elf_section_named(file, packed);
}

const struct elf_section *elf_section_of_type(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 1; file && i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        if (section->header.sh_type == type && section->header.sh_size)
            return section;
    }
    return NULL;
}

struct bytes elf_bytes_at(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 1; i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        uint64_t offset = address - section->header.sh_addr, size = elf_section_size(file, section);
        if (section->header.sh_flags & SHF_ALLOC && offset < size)
            return elf_file_bytes(file, section->header.sh_offset + offset, size - offset);
    }
    return (struct bytes){0};
}

uint64_t elf_dynamic_value(const struct elf_file *file, uint64_t tag)
{
    size_t i = 0;
    while (i < file->segments.count && file->segments.items[i].p_type != PT_DYNAMIC)
        i++;
    if (i == file->segments.count)
        return 0;
    struct reader reader =
        reader_at(elf_bytes_at(file, file->segments.items[i].p_vaddr), 0, file->big_endian);
    for (uint64_t found; (found = read_uint(&reader, file->address_size)) != DT_NULL;) {
        uint64_t value = read_uint(&reader, file->address_size);
        if (found == tag)
            return value;
    }
    return 0;
}

bool elf_has_layout(const struct elf_file *file)
{
    for (size_t i = 1; i < file->sections.count; i++) {
        const GElf_Shdr *header = &file->sections.items[i].header;
        if (header->sh_flags & SHF_ALLOC && header->sh_type != SHT_NOTE)
            return true;
    }
    return false;
}

bool elf_is_rewritten(const struct elf_file *file)
{
    for (size_t i = 1; i < file->sections.count; i++) {
        const char *name = file->sections.items[i].name;
        if (!strncmp(name, ".bolt.org.", strlen(".bolt.org.")) || !strcmp(name, ".note.bolt_info"))
            return true;
    }
    return false;
}

bool elf_has_dwarf(const struct elf_file *file)
{
    return elf_debug_section(file, "info");
}

bool elf_is_debug_only(const struct elf_file *file)
{
    bool lacks_bytes = false;
    for (size_t i = 1; i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        const GElf_Shdr *header = &section->header;
        if (!(header->sh_flags & SHF_ALLOC) || !header->sh_size)
            continue;
        if (elf_section_is_code(section) && header->sh_type != SHT_NOBITS)
            return false;
        lacks_bytes |= header->sh_type == SHT_NOBITS && !(header->sh_flags & SHF_WRITE);
    }
    return lacks_bytes;
}

const char *elf_soname(const struct elf_file *file)
{
    uint64_t name = elf_dynamic_value(file, DT_SONAME);
    if (!name)
        return NULL;
    struct bytes text = elf_bytes_at(file, elf_dynamic_value(file, DT_STRTAB) + name);
    bool is_whole = text.size && memchr(text.data, 0, MIN(text.size, NAME_MAX + 1));
    return is_whole && text.data[0] ? (const char *)text.data : NULL;
}
