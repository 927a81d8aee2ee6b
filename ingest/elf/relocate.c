#include "ingest/elf/relocate.h"

enum operation { IGNORE, SET, ADD, SUBTRACT, SET_FROM_HERE };

/* Widths that are not whole bytes. */
enum { SIX_BITS = 9, ULEB128 = 10 };

enum { SECTION_CREL = 0x40000014 };

struct rule {
    uint16_t machine, type;
    uint8_t operation, width;
};

/* Numbers stand where Debian 12's elf.h has no name yet. */
static const struct rule rules[] = {
    {EM_X86_64, R_X86_64_32, SET, 4},
    {EM_X86_64, R_X86_64_64, SET, 8},
    {EM_X86_64, R_X86_64_32S, SET, 4},
    {EM_X86_64, R_X86_64_PC32, SET_FROM_HERE, 4},
    {EM_X86_64, R_X86_64_PC64, SET_FROM_HERE, 8},
    {EM_386, R_386_32, SET, 4},
    {EM_386, R_386_PC32, SET_FROM_HERE, 4},
    {EM_386, R_386_GOTOFF, IGNORE, 0},
    {EM_386, R_386_GOTPC, IGNORE, 0},
    {EM_AARCH64, R_AARCH64_ABS32, SET, 4},
    {EM_AARCH64, R_AARCH64_ABS64, SET, 8},
    {EM_AARCH64, R_AARCH64_PREL32, SET_FROM_HERE, 4},
    {EM_AARCH64, R_AARCH64_PREL64, SET_FROM_HERE, 8},
    {EM_ARM, R_ARM_ABS32, SET, 4},
    {EM_ARM, R_ARM_TARGET1, SET, 4},
    {EM_ARM, R_ARM_REL32, SET_FROM_HERE, 4},
    {EM_PPC, R_PPC_ADDR32, SET, 4},
    {EM_PPC64, R_PPC64_ADDR32, SET, 4},
    {EM_PPC64, R_PPC64_ADDR64, SET, 8},
    {EM_PPC64, R_PPC64_TOC, IGNORE, 0},
    {EM_S390, R_390_32, SET, 4},
    {EM_S390, R_390_64, SET, 8},
    {EM_SPARCV9, R_SPARC_32, SET, 4},
    {EM_SPARCV9, R_SPARC_UA32, SET, 4},
    {EM_SPARCV9, R_SPARC_64, SET, 8},
    {EM_SPARCV9, R_SPARC_UA64, SET, 8},
    {EM_MIPS, R_MIPS_32, SET, 4},
    {EM_MIPS, R_MIPS_64, SET, 8},
    {EM_RISCV, R_RISCV_32, SET, 4},
    {EM_RISCV, R_RISCV_64, SET, 8},
    {EM_RISCV, R_RISCV_ADD8, ADD, 1},
    {EM_RISCV, R_RISCV_ADD16, ADD, 2},
    {EM_RISCV, R_RISCV_ADD32, ADD, 4},
    {EM_RISCV, R_RISCV_ADD64, ADD, 8},
    {EM_RISCV, R_RISCV_SUB6, SUBTRACT, SIX_BITS},
    {EM_RISCV, R_RISCV_SUB8, SUBTRACT, 1},
    {EM_RISCV, R_RISCV_SUB16, SUBTRACT, 2},
    {EM_RISCV, R_RISCV_SUB32, SUBTRACT, 4},
    {EM_RISCV, R_RISCV_SUB64, SUBTRACT, 8},
    {EM_RISCV, R_RISCV_SET6, SET, SIX_BITS},
    {EM_RISCV, R_RISCV_SET8, SET, 1},
    {EM_RISCV, R_RISCV_SET16, SET, 2},
    {EM_RISCV, R_RISCV_SET32, SET, 4},
    {EM_RISCV, R_RISCV_32_PCREL, SET_FROM_HERE, 4},
    {EM_RISCV, R_RISCV_RELAX, IGNORE, 0},
    {EM_RISCV, 60, SET, ULEB128},
    {EM_RISCV, 61, SUBTRACT, ULEB128},
    {EM_BPF, R_BPF_64_64, SET, 8},
    {EM_BPF, 2, SET, 8},
    {EM_BPF, 3, SET, 4},
    {EM_BPF, 4, SET, 4},
    {EM_BPF, R_BPF_64_32, SET, 4},
    {EM_AVR, 1, SET, 4},
    {EM_AVR, 4, SET, 2},
    {EM_AVR, 30, IGNORE, 0},
    {EM_AVR, 31, IGNORE, 0},
    {EM_AVR, 32, IGNORE, 0},
    {EM_MSP430, 1, SET, 4},
    {EM_MSP430, 3, SET, 2},
    {EM_MSP430, 5, SET, 2},
    {MACHINE_LOONGARCH, 1, SET, 4},
    {MACHINE_LOONGARCH, 2, SET, 8},
    {MACHINE_LOONGARCH, 47, ADD, 1},
    {MACHINE_LOONGARCH, 48, ADD, 2},
    {MACHINE_LOONGARCH, 50, ADD, 4},
    {MACHINE_LOONGARCH, 51, ADD, 8},
    {MACHINE_LOONGARCH, 52, SUBTRACT, 1},
    {MACHINE_LOONGARCH, 53, SUBTRACT, 2},
    {MACHINE_LOONGARCH, 55, SUBTRACT, 4},
    {MACHINE_LOONGARCH, 56, SUBTRACT, 8},
    {MACHINE_LOONGARCH, 107, ADD, ULEB128},
    {MACHINE_LOONGARCH, 108, SUBTRACT, ULEB128},
};

static const struct rule *find_rule(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].type == type && rules[i].machine == file->header.e_machine)
            return &rules[i];
    return NULL;
}

/* A ULEB128 keeps the length that the assembler gave it. */
static void write_field(uint8_t *field, size_t size, unsigned width, bool big_endian,
                        uint64_t value)
{
    for (size_t i = 0; i < size; i++) {
        if (width == SIX_BITS)
            field[i] = (uint8_t)((field[i] & 0xc0) | (value & 0x3f));
        else if (width == ULEB128)
            field[i] = (uint8_t)((field[i] & 0x80) | (value & 0x7f));
        else
            field[big_endian ? size - 1 - i : i] = (uint8_t)value;
        value >>= width == ULEB128 ? 7 : 8;
    }
}

static bool apply(const struct elf_file *file, const struct rule *rule, struct bytes bytes,
                  uint64_t offset, uint64_t value, bool has_addend)
{
    struct reader reader = reader_at(bytes, offset, file->big_endian);
    uint8_t *field = (uint8_t *)reader.at;
    uint64_t old = rule->width == ULEB128
                       ? read_varint(&reader)
                       : read_uint(&reader, rule->width == SIX_BITS ? 1 : rule->width);
    if (reader.failed)
        return false;
    if (rule->operation == SUBTRACT)
        value = old - value;
    else if (rule->operation == ADD || !has_addend)
        value += old;
    write_field(field, (size_t)(reader.at - field), rule->width, file->big_endian, value);
    return true;
}

/* Offsets of thread-local variables occur only in location expressions, which are not read. */
static bool is_thread_local(const struct elf_symbol *symbol)
{
    return symbol->type == STT_TLS ||
           (symbol->section && symbol->section->header.sh_flags & SHF_TLS);
}

/* LLVM's compact form: each entry says how it differs from the last, which *entry still holds. */
static bool next_compact(struct reader *entries, uint64_t header, struct elf_relocation *entry)
{
    unsigned flag_bits = header & 4 ? 3 : 2;
    uint8_t first = read_u8(entries);
    uint64_t step = (first & 0x7fU) >> flag_bits;
    if (first & 0x80)
        step += read_varint(entries) << (7 - flag_bits);
    entry->offset += step << header % 4;
    entry->symbol += first & 1 ? read_signed_varint(entries) : 0;
    entry->type += first & 2 ? (uint32_t)read_signed_varint(entries) : 0;
    entry->addend += first & header & 4 ? read_signed_varint(entries) : 0;
    return !entries->failed;
}

/* An empty range at address 0 would read as the end of its DWARF 4 list, so it moves to 1. */
static void keep_list_open(const struct elf_file *file, struct bytes bytes, uint64_t offset)
{
    size_t size = file->address_size;
    struct reader pair = reader_at(bytes, offset - size, false);
    if (offset % (2 * size) != size || read_uint(&pair, size) || read_uint(&pair, size) ||
        pair.failed)
        return;
    write_field((uint8_t *)bytes.data + offset - size, size, 0, file->big_endian, 1);
    write_field((uint8_t *)bytes.data + offset, size, 0, file->big_endian, 1);
}

static bool apply_all(const struct elf_symbols *symbols, const struct elf_section *target,
                      struct bytes bytes, struct bytes list, uint32_t form, struct error *error)
{
    const struct elf_file *file = symbols->file;
    struct reader entries = reader_at(list, 0, file->big_endian);
    uint64_t header = form == SECTION_CREL ? read_varint(&entries) : 0;
    bool has_addend = form == SHT_RELA || header & 4;
    bool is_range_list = strstr(target->name, "debug_ranges");
    struct elf_relocation entry = {0};
    while (form == SECTION_CREL ? next_compact(&entries, header, &entry)
                                : elf_next_relocation(file, &entries, has_addend, &entry)) {
        const struct rule *rule = find_rule(file, entry.type);
        struct elf_symbol symbol = elf_symbol_at(symbols, entry.symbol);
        if (!entry.type || (rule ? rule->operation == IGNORE : is_thread_local(&symbol)))
            continue;
        if (!rule)
            return fail(error, FAULT_FORMAT,
                        "section %.100s has relocations of the unknown type %u", target->name,
                        entry.type);
        uint64_t value = symbol.value + entry.addend;
        if (rule->operation == SET_FROM_HERE)
            value -= target->header.sh_addr + entry.offset;
        if (entry.symbol >= symbols->count ||
            !apply(file, rule, bytes, entry.offset, value, has_addend))
            return fail(error, FAULT_CORRUPT, "section %.100s has a damaged relocation",
                        target->name);
        if (is_range_list && rule->operation == SET)
            keep_list_open(file, bytes, entry.offset);
    }
    return true;
}

bool elf_relocate(const struct elf_file *file, const struct elf_section *section,
                  struct bytes bytes, struct error *error)
{
    struct elf_symbols symbols = {.file = file};
    const struct elf_section *table = NULL;
    bool ok = true;
    for (size_t i = 1; ok && section && file->header.e_type == ET_REL && i < file->sections.count;
         i++) {
        const GElf_Shdr *header = &file->sections.items[i].header;
        if (elf_section_at(file, header->sh_info) != section)
            continue;
        if (header->sh_type != SHT_RELA && header->sh_type != SHT_REL &&
            header->sh_type != SECTION_CREL)
            continue;
        if (table != elf_section_at(file, header->sh_link)) {
            table = elf_section_at(file, header->sh_link);
            elf_symbols_close(&symbols);
            ok = elf_symbols_open(file, table, &symbols, error);
        }
        struct section_data list = {0};
        ok = ok && section_load(file, &file->sections.items[i], &list, error) &&
             apply_all(&symbols, section, bytes, list.bytes, header->sh_type, error);
        section_data_clear(&list);
    }
    elf_symbols_close(&symbols);
    return ok;
}
