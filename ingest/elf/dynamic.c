#include "ingest/elf/dynamic.h"

#include "schema/base/sort.h"

/* A slot that is filled by calling an ifunc's resolver. */
static bool is_indirect(const struct elf_file *file, uint32_t type)
{
    static const uint16_t types[][2] = {
        {EM_X86_64, R_X86_64_IRELATIVE},   {EM_386, R_386_IRELATIVE},
        {EM_AARCH64, R_AARCH64_IRELATIVE}, {EM_ARM, R_ARM_IRELATIVE},
        {EM_RISCV, R_RISCV_IRELATIVE},     {EM_PPC64, R_PPC64_IRELATIVE},
        {EM_PPC, R_PPC_IRELATIVE}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i][0] == file->header.e_machine)
            return types[i][1] == type;
    return false;
}

static inline bool slot_before(const struct dynamic_slot *a, const struct dynamic_slot *b)
{
    return a->address < b->address;
}

DEFINE_SORT(sort_slots, struct dynamic_slot, slot_before)

bool dynamic_slots_read(const struct elf_file *file, bool for_calls, dynamic_slots *ret)
{
    size_t bytes_left = file->size; /* sections may claim the same bytes many times over */
    for (size_t i = 1; file->header.e_type != ET_REL && i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        bool has_addend = section->header.sh_type == SHT_RELA;
        if (!(section->header.sh_flags & SHF_ALLOC) ||
            (!has_addend && section->header.sh_type != SHT_REL) ||
            elf_section_size(file, section) > bytes_left)
            continue;
        struct bytes bytes = elf_section_bytes(file, section);
        bytes_left -= bytes.size;
        struct reader entries = reader_at(bytes, 0, file->big_endian);
        for (struct elf_relocation entry;
             elf_next_relocation(file, &entries, has_addend, &entry);) {
            if (for_calls && !entry.symbol && !is_indirect(file, entry.type))
                continue;
            if (!has_addend && !entry.symbol) {
                struct reader slot =
                    reader_at(elf_bytes_at(file, entry.offset), 0, file->big_endian);
                entry.addend = read_uint(&slot, file->address_size);
            }
            if (!vec_push(ret, (struct dynamic_slot){entry.offset, entry.addend, entry.symbol}))
                return false;
        }
    }
    sort_slots(ret->items, ret->count);
    return true;
}
