#include "ingest/elf/tables.h"

static size_t symbol_size(const struct elf_file *file)
{
    return file->address_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

bool elf_symbols_open(const struct elf_file *file, const struct elf_section *section,
                      struct elf_symbols *ret, struct error *error)
{
    *ret = (struct elf_symbols){.file = file};
    if (!section)
        return true;
    if (!section_load(file, section, &ret->entries, error) ||
        !section_load(file, elf_section_at(file, section->header.sh_link), &ret->names, error)) {
        elf_symbols_close(ret);
        return false;
    }
    ret->count = ret->entries.bytes.size / symbol_size(file);
    ret->trimmed_names = string_table_trim(ret->names.bytes);
    const struct elf_section *indexes = elf_section_of_type(file, SHT_SYMTAB_SHNDX);
    if (indexes && elf_section_at(file, indexes->header.sh_link) == section)
        ret->extended_indexes = elf_section_bytes(file, indexes);
    return true;
}

void elf_symbols_close(struct elf_symbols *table)
{
    section_data_clear(&table->entries);
    section_data_clear(&table->names);
    table->count = 0;
}

static const struct elf_section *section_holding(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 1; i < file->sections.count; i++) {
        const GElf_Shdr *header = &file->sections.items[i].header;
        if (header->sh_flags & SHF_ALLOC && address - header->sh_addr < header->sh_size)
            return &file->sections.items[i];
    }
    return NULL;
}

struct elf_symbol elf_symbol_at(const struct elf_symbols *table, uint64_t index)
{
    const struct elf_file *file = table->file;
    struct elf_symbol symbol = {.name = ""};
    if (index >= table->count)
        return symbol;
    struct reader entry =
        reader_at(table->entries.bytes, index * symbol_size(file), file->big_endian);
    symbol.name = string_table_get(table->trimmed_names, read_uint(&entry, 4)) ?: "";
    if (file->address_size == 4) {
        symbol.value = read_uint(&entry, 4);
        symbol.size = read_uint(&entry, 4);
    }
    uint8_t info = read_u8(&entry);
    read_u8(&entry);
    uint64_t section = read_uint(&entry, 2);
    if (file->address_size == 8) {
        symbol.value = read_uint(&entry, 8);
        symbol.size = read_uint(&entry, 8);
    }
    symbol.type = GELF_ST_TYPE(info);
    symbol.binding = GELF_ST_BIND(info);
    symbol.defined = section != SHN_UNDEF;

    if (section == SHN_XINDEX) {
        struct reader extended = reader_at(table->extended_indexes, index * 4, file->big_endian);
        section = read_uint(&extended, 4);
    } else if (section >= SHN_LORESERVE) {
        section = SHN_UNDEF;
    }
    symbol.section = section && file->made_sections ? section_holding(file, symbol.value)
                                                    : elf_section_at(file, section);
    if (symbol.section && file->header.e_type == ET_REL)
        symbol.value += symbol.section->header.sh_addr;
    return symbol;
}

bool elf_next_relocation(const struct elf_file *file, struct reader *entries, bool has_addend,
                         struct elf_relocation *ret)
{
    ret->offset = read_uint(entries, file->address_size);
    if (file->address_size == 8 && file->header.e_machine == EM_MIPS) {
        /* A symbol and three types, the first of them last, in either byte order. */
        ret->symbol = read_uint(entries, 4);
        read_bytes(entries, 3);
        ret->type = read_u8(entries);
    } else {
        uint64_t info = read_uint(entries, file->address_size);
        ret->symbol = file->address_size == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
        ret->type = (uint32_t)(file->address_size == 8 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info));
    }
    ret->addend = has_addend ? read_uint(entries, file->address_size) : 0;
    return !entries->failed;
}

static void skip_padding(struct reader *notes, const uint8_t *start, size_t alignment)
{
    size_t padding = (alignment - (size_t)(notes->at - start) % alignment) % alignment;
    read_bytes(notes, MIN(padding, reader_left(notes)));
}

bool elf_next_note(struct reader *notes, uint64_t alignment, struct elf_note *ret)
{
    const uint8_t *start = notes->at;
    uint64_t owner_size = read_uint(notes, 4), data_size = read_uint(notes, 4);
    ret->type = (uint32_t)read_uint(notes, 4);
    ret->owner = read_bytes(notes, owner_size);
    ret->owner.size = strnlen((const char *)ret->owner.data, ret->owner.size);
    skip_padding(notes, start, alignment == 8 ? 8 : 4);
    ret->data = read_bytes(notes, data_size);
    skip_padding(notes, start, alignment == 8 ? 8 : 4);
    return !notes->failed;
}
