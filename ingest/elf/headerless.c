#include "ingest/elf/headerless.h"

/* Only the hash tables know. In GNU's, the last symbol ends the chain that starts last. */
static uint64_t count_symbols(const struct elf_file *file)
{
    uint64_t old_hash = elf_dynamic_value(file, DT_HASH),
             gnu_hash = elf_dynamic_value(file, DT_GNU_HASH);
    if (!gnu_hash) {
        struct reader hash = reader_at(elf_bytes_at(file, old_hash), 4, file->big_endian);
        return old_hash ? read_uint(&hash, 4) : 0;
    }
    struct reader hash = reader_at(elf_bytes_at(file, gnu_hash), 0, file->big_endian);
    uint64_t buckets = read_uint(&hash, 4), first = read_uint(&hash, 4);
    uint64_t filter_words = read_uint(&hash, 4), last = 0;
    read_bytes(&hash, 4 + filter_words * file->address_size);
    for (uint64_t i = 0; i < buckets && !hash.failed; i++) {
        uint64_t start = read_uint(&hash, 4);
        last = MAX(last, start);
    }
    if (last < first)
        return first;
    read_bytes(&hash, (last - first) * 4);
    while (!(read_uint(&hash, 4) & 1) && !hash.failed)
        last++;
    return hash.failed ? 0 : last + 1;
}

static bool add_table(struct elf_file *file, const char *name, uint32_t type, uint64_t address,
                      uint64_t size)
{
    struct bytes bytes = elf_bytes_at(file, address);
    GElf_Shdr header = {.sh_type = type,
                        .sh_offset = bytes.size ? (uint64_t)(bytes.data - file->memory) : 0,
                        .sh_size = MIN(size, bytes.size),
                        .sh_link = (uint32_t)file->sections.count + 1};
    return vec_push(&file->sections, (struct elf_section){name, header});
}

bool elf_make_sections(struct elf_file *file)
{
    file->sections.count = 0;
    file->made_sections = true;
    bool ok = vec_push(&file->sections, (struct elf_section){.name = ""});

    for (size_t i = 0; ok && i < file->segments.count; i++) {
        const GElf_Phdr *segment = &file->segments.items[i];
        GElf_Shdr header = {.sh_type = SHT_NOTE,
                            .sh_offset = segment->p_offset,
                            .sh_size = segment->p_filesz,
                            .sh_addralign = segment->p_align};
        if (segment->p_type == PT_LOAD) {
            header.sh_type = SHT_PROGBITS;
            header.sh_addr = segment->p_vaddr;
            header.sh_flags = SHF_ALLOC | (segment->p_flags & PF_X ? SHF_EXECINSTR : 0U) |
                              (segment->p_flags & PF_W ? SHF_WRITE : 0U);
        }
        if (segment->p_type == PT_LOAD || segment->p_type == PT_NOTE)
            ok = vec_push(&file->sections, (struct elf_section){"", header});
    }
    if (!ok || !elf_dynamic_value(file, DT_SYMTAB))
        return ok;
    uint64_t symbol_size = file->address_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    return add_table(file, ".dynsym", SHT_DYNSYM, elf_dynamic_value(file, DT_SYMTAB),
                     count_symbols(file) * symbol_size) &&
           add_table(file, ".dynstr", SHT_STRTAB, elf_dynamic_value(file, DT_STRTAB),
                     elf_dynamic_value(file, DT_STRSZ));
}
