/* libelf only converts here. Its handles would want the whole file in memory, and when one cannot
 * be allocated, noting that in thread-local storage can abort the process. */
#include "ingest/elf/headers.h"

static bool inside(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    return offset <= file->size && size <= file->size - offset;
}

static bool truncated(const struct elf_file *file, const char *what, struct error *error)
{
    return fail(error, FAULT_CORRUPT,
                "the file is truncated or damaged: %.100s ends beyond its %zu bytes", what,
                file->size);
}

static bool damaged(const char *cause, struct error *error)
{
    return fail(error, FAULT_CORRUPT, "the ELF headers are truncated or damaged: %s", cause);
}

/* One record of `size` bytes, which must be inside the file, in the host's byte order. */
static void convert(const struct elf_file *file, uint64_t offset, Elf_Type type, void *ret,
                    size_t size)
{
    memcpy(ret, elf_file_bytes(file, offset, size).data, size);
    Elf_Data data = {.d_buf = ret, .d_type = type, .d_version = EV_CURRENT, .d_size = size};
    unsigned order = file->big_endian ? ELFDATA2MSB : ELFDATA2LSB;
    if (file->address_size == 8)
        elf64_xlatetom(&data, &data, order);
    else
        elf32_xlatetom(&data, &data, order);
}

static GElf_Ehdr file_header(const struct elf_file *file)
{
    GElf_Ehdr wide;
    Elf32_Ehdr narrow;
    if (file->address_size == 8) {
        convert(file, 0, ELF_T_EHDR, &wide, sizeof(wide));
        return wide;
    }
    convert(file, 0, ELF_T_EHDR, &narrow, sizeof(narrow));
    wide = (GElf_Ehdr){{0},
                       narrow.e_type,
                       narrow.e_machine,
                       narrow.e_version,
                       narrow.e_entry,
                       narrow.e_phoff,
                       narrow.e_shoff,
                       narrow.e_flags,
                       narrow.e_ehsize,
                       narrow.e_phentsize,
                       narrow.e_phnum,
                       narrow.e_shentsize,
                       narrow.e_shnum,
                       narrow.e_shstrndx};
    memcpy(wide.e_ident, narrow.e_ident, EI_NIDENT);
    return wide;
}

static GElf_Shdr section_header(const struct elf_file *file, uint64_t index)
{
    GElf_Shdr wide;
    Elf32_Shdr narrow;
    if (file->address_size == 8) {
        convert(file, file->header.e_shoff + index * sizeof(wide), ELF_T_SHDR, &wide, sizeof(wide));
        return wide;
    }
    convert(file, file->header.e_shoff + index * sizeof(narrow), ELF_T_SHDR, &narrow,
            sizeof(narrow));
    return (GElf_Shdr){narrow.sh_name,      narrow.sh_type,   narrow.sh_flags, narrow.sh_addr,
                       narrow.sh_offset,    narrow.sh_size,   narrow.sh_link,  narrow.sh_info,
                       narrow.sh_addralign, narrow.sh_entsize};
}

static GElf_Phdr segment_header(const struct elf_file *file, uint64_t index)
{
    GElf_Phdr wide;
    Elf32_Phdr narrow;
    if (file->address_size == 8) {
        convert(file, file->header.e_phoff + index * sizeof(wide), ELF_T_PHDR, &wide, sizeof(wide));
        return wide;
    }
    convert(file, file->header.e_phoff + index * sizeof(narrow), ELF_T_PHDR, &narrow,
            sizeof(narrow));
    return (GElf_Phdr){narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
                       narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align};
}

static bool name_sections(struct elf_file *file, struct error *error)
{
    uint64_t index = file->header.e_shstrndx;
    if (index == SHN_XINDEX && file->sections.count)
        index = file->sections.items[0].header.sh_link;
    struct bytes names = string_table_trim(elf_section_bytes(file, elf_section_at(file, index)));
    for (size_t i = 0; i < file->sections.count; i++) {
        struct elf_section *section = &file->sections.items[i];
        const GElf_Shdr *own = &section->header;
        section->name = string_table_get(names, own->sh_name) ?: "";
        if (own->sh_type != SHT_NOBITS && own->sh_type != SHT_NULL && own->sh_size &&
            !inside(file, own->sh_offset, own->sh_size))
            return truncated(file, *section->name ? section->name : "a section", error);
    }
    return true;
}

/* Counts that do not fit the file's header are in that of section 0. */
static bool read_sections(struct elf_file *file, struct error *error)
{
    const GElf_Ehdr *header = &file->header;
    if (!header->e_shoff)
        return true;
    size_t size = file->address_size == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    if (!inside(file, header->e_shoff, MAX(header->e_shnum, 1U) * MAX(header->e_shentsize, size)))
        return truncated(file, "the section header table", error);
    uint64_t count = header->e_shnum ?: section_header(file, 0).sh_size;
    if (count > UINT32_MAX || !inside(file, header->e_shoff, count * size))
        return truncated(file, "the section header table", error);
    if (!vec_reserve(&file->sections, (size_t)count))
        return fail_nomem(error);
    elf_file_bytes(file, header->e_shoff, count * size); /* with one read */
    for (; file->sections.count < count; file->sections.count++)
        file->sections.items[file->sections.count].header =
            section_header(file, file->sections.count);
    return name_sections(file, error);
}

static bool read_segments(struct elf_file *file, struct error *error)
{
    const GElf_Ehdr *header = &file->header;
    if (!header->e_phoff || !header->e_phnum)
        return true;
    size_t size = file->address_size == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    uint64_t count = header->e_phnum;
    if (count == PN_XNUM && file->sections.count)
        count = file->sections.items[0].header.sh_info;
    if (!inside(file, header->e_phoff, count * MAX(header->e_phentsize, size)))
        return truncated(file, "the program header table", error);
    for (uint64_t i = 0; i < count; i++) {
        GElf_Phdr segment = segment_header(file, i);
        /* A debug file may keep the headers of segments that it does not have. */
        if (file->sections.count < 2 && segment.p_type == PT_LOAD &&
            !inside(file, segment.p_offset, segment.p_filesz))
            return truncated(file, "a segment", error);
        if (!vec_push(&file->segments, segment))
            return fail_nomem(error);
    }
    return true;
}

bool elf_read_headers(struct elf_file *file, struct error *error)
{
    const uint8_t *start = elf_file_bytes(file, 0, MIN(file->size, EI_NIDENT)).data;
    if (file->size < SELFMAG || memcmp(start, ELFMAG, SELFMAG) != 0)
        return fail(error, FAULT_FORMAT, "not an ELF file%s", file->size ? "" : ": it is empty");
    if (file->size < sizeof(Elf64_Ehdr))
        return truncated(file, "the ELF header", error);
    if (start[EI_CLASS] != ELFCLASS32 && start[EI_CLASS] != ELFCLASS64)
        return damaged("its class is unknown", error);
    if (start[EI_DATA] != ELFDATA2LSB && start[EI_DATA] != ELFDATA2MSB)
        return damaged("its byte order is unknown", error);
    if (start[EI_VERSION] != EV_CURRENT)
        return damaged("its version is unknown", error);
    file->big_endian = start[EI_DATA] == ELFDATA2MSB;
    file->address_size = start[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    file->header = file_header(file);
    return read_sections(file, error) && read_segments(file, error);
}
