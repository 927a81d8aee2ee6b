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

struct slot_reading {
    const struct elf_file *file;
    bool for_calls, has_addend;
    dynamic_slots *slots;
    uint64_t packed_left; /* a few bytes can stand for any number of relocations */
};

/* This and the next two are false when memory runs out. */
static bool add_slot(const struct slot_reading *reading, struct elf_relocation entry)
{
    const struct elf_file *file = reading->file;
    if (reading->for_calls && !entry.symbol && !is_indirect(file, entry.type))
        return true;
    if (!reading->has_addend && !entry.symbol) {
        struct reader slot = reader_at(elf_bytes_at(file, entry.offset), 0, file->big_endian);
        entry.addend = read_uint(&slot, file->address_size);
    }
    return vec_push(reading->slots,
                    (struct dynamic_slot){entry.offset, entry.addend, entry.symbol});
}

static bool read_plain(const struct slot_reading *reading, struct reader entries)
{
    for (struct elf_relocation entry;
         elf_next_relocation(reading->file, &entries, reading->has_addend, &entry);)
        if (!add_slot(reading, entry))
            return false;
    return true;
}

/* Android's form has groups, whose flags say which fields all their entries share. */
static bool read_packed(struct slot_reading *reading, struct reader in)
{
    enum { SAME_INFO = 1, SAME_STEP = 2, SAME_ADDEND = 4, HAS_ADDEND = 8 };
    if (!bytes_equal(read_bytes(&in, 4), bytes_of_string("APS2")))
        return true;
    bool is_64 = reading->file->address_size == 8;
    uint64_t mask = is_64 ? UINT64_MAX : UINT32_MAX, step = 0, info = 0, addend = 0;
    uint64_t left = read_signed_varint(&in), offset = read_signed_varint(&in);
    left = MIN(left, reading->packed_left);
    reading->packed_left -= left;
    while (left && !in.failed) {
        uint64_t count = read_signed_varint(&in), flags = read_signed_varint(&in);
        step = flags & SAME_STEP ? read_signed_varint(&in) : step;
        info = flags & SAME_INFO ? read_signed_varint(&in) : info;
        if (!(flags & HAS_ADDEND))
            addend = 0;
        else if (flags & SAME_ADDEND)
            addend += read_signed_varint(&in);
        for (; count && left; count--, left--) {
            offset += flags & SAME_STEP ? step : read_signed_varint(&in);
            info = flags & SAME_INFO ? info : read_signed_varint(&in);
            addend += flags & HAS_ADDEND && !(flags & SAME_ADDEND) ? read_signed_varint(&in) : 0;
            struct elf_relocation entry = {offset & mask, (info & mask) >> (is_64 ? 32 : 8),
                                           addend & mask, is_64 ? (uint32_t)info : (uint8_t)info};
            if (in.failed)
                return true;
            if (!add_slot(reading, entry))
                return false;
        }
    }
    return true;
}

bool dynamic_slots_read(const struct elf_file *file, bool for_calls, dynamic_slots *ret)
{
    enum { SECTION_ANDROID_REL = 0x60000001, SECTION_ANDROID_RELA };
    struct slot_reading reading = {file, for_calls, .slots = ret, file->size / file->address_size};
    size_t bytes_left = file->size; /* sections may claim the same bytes many times over */
    for (size_t i = 1; file->header.e_type != ET_REL && i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        uint32_t type = section->header.sh_type;
        bool is_packed = type == SECTION_ANDROID_REL || type == SECTION_ANDROID_RELA;
        if (!(section->header.sh_flags & SHF_ALLOC) ||
            (!is_packed && type != SHT_RELA && type != SHT_REL) ||
            elf_section_size(file, section) > bytes_left)
            continue;
        reading.has_addend = type == SHT_RELA || type == SECTION_ANDROID_RELA;
        struct reader entries = reader_at(elf_section_bytes(file, section), 0, file->big_endian);
        bytes_left -= reader_left(&entries);
        if (!(is_packed ? read_packed(&reading, entries) : read_plain(&reading, entries)))
            return false;
    }
    sort_slots(ret->items, ret->count);
    return true;
}
