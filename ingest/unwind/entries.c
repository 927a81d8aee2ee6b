#include "ingest/unwind/entries.h"

#include <dwarf.h>

/* Each function runs its CIE's program again. Real ones have a few bytes. */
enum { COMMON_MAX_SIZE = 1024, FORMAT_MASK = 0x0f };

static uint64_t read_encoded_number(struct reader *reader, uint8_t encoding)
{
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return read_uint(reader, 8);
    case DW_EH_PE_uleb128:
        return read_varint(reader);
    case DW_EH_PE_sleb128:
        return read_signed_varint(reader);
    case DW_EH_PE_udata2:
        return read_uint(reader, 2);
    case DW_EH_PE_udata4:
        return read_uint(reader, 4);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)read_uint(reader, 2);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)read_uint(reader, 4);
    default:
        reader_fail(reader);
        return 0;
    }
}

uint64_t read_encoded_pointer(const struct frame_section *section, struct reader *reader,
                              uint8_t encoding)
{
    uint64_t here = section->address + (uint64_t)(reader->at - section->bytes.data);
    uint64_t number = read_encoded_number(reader, encoding);
    unsigned base = encoding & ~(unsigned)FORMAT_MASK;
    if (base && base != DW_EH_PE_pcrel)
        reader_fail(reader);
    return base ? here + number : number;
}

struct raw_entry {
    struct reader body; /* after the id */
    bool is_empty, is_common;
    uint64_t common_offset;
};

static struct raw_entry read_entry(const struct frame_section *section, struct reader *reader)
{
    uint64_t size = read_uint(reader, 4);
    bool is_long = size == UINT32_MAX;
    if (is_long)
        size = read_uint(reader, 8);
    uint64_t here = (uint64_t)(reader->at - section->bytes.data);
    struct raw_entry entry = {reader_at(read_bytes(reader, size), 0, false), .is_empty = !size};
    is_long &= !section->is_eh_frame;
    uint64_t id = read_uint(&entry.body, is_long ? 8 : 4);
    entry.is_common = section->is_eh_frame ? !id : id == (is_long ? UINT64_MAX : UINT32_MAX);
    entry.common_offset = section->is_eh_frame ? here - id : id;
    return entry;
}

static bool read_augmentation(struct reader *reader, const char *letters,
                              struct common_entry *entry)
{
    if (!(entry->has_augmentation = *letters == 'z'))
        return !letters[entry->is_signal_frame = *letters == 'S']; /* as gas writes .debug_frame */
    struct reader data = reader_at(read_bytes(reader, read_varint(reader)), 0, false);
    while (*++letters) {
        if (*letters == 'R')
            entry->pointer_encoding = read_u8(&data);
        else if (*letters == 'L')
            read_u8(&data);
        else if (*letters == 'P')
            read_encoded_number(&data, read_u8(&data));
        else if (*letters == 'S')
            entry->is_signal_frame = true;
        else if (*letters != 'B' && *letters != 'G') /* AArch64's second key, and memory tags */
            return false;
    }
    return !data.failed;
}

bool common_entry_load(const struct frame_section *section, uint64_t offset,
                       struct common_entry *entry)
{
    if (entry->section == section && entry->offset == offset)
        return true;
    *entry = (struct common_entry){.offset = offset};
    struct reader reader = reader_at(section->bytes, offset, false);
    struct raw_entry raw = read_entry(section, &reader);
    struct reader *body = &raw.body;
    if (!raw.is_common || reader_left(body) > COMMON_MAX_SIZE)
        return false;
    uint8_t version = read_u8(body);
    const char *augmentation = read_string(body);
    /* Version 4 gives the sizes of an address and of a segment selector. */
    if (version != 1 && version != 3 && (version != 4 || read_uint(body, 2) != 8))
        return false;
    entry->code_factor = read_varint(body);
    entry->data_factor = read_signed_varint(body);
    uint64_t return_register = version == 1 ? read_u8(body) : read_varint(body);
    if (!read_augmentation(body, augmentation, entry) || body->failed ||
        return_register > UINT16_MAX)
        return false;
    entry->return_register = (uint16_t)return_register;
    entry->program = read_bytes(body, reader_left(body));
    entry->section = section;
    return true;
}

static bool read_function(struct reader *body, const struct common_entry *common,
                          struct function_entry *ret)
{
    *ret = (struct function_entry){.section = common->section, .common_offset = common->offset};
    ret->start = read_encoded_pointer(common->section, body, common->pointer_encoding);
    ret->end = ret->start + read_encoded_number(body, common->pointer_encoding);
    if (common->has_augmentation)
        read_bytes(body, read_varint(body));
    ret->program = read_bytes(body, reader_left(body));
    return !body->failed;
}

bool entries_list(const struct frame_section *section, function_entries *ret, size_t *damaged)
{
    struct common_entry common = {0};
    struct reader reader = reader_at(section->bytes, 0, false);
    while (reader_left(&reader) >= 4) {
        struct raw_entry raw = read_entry(section, &reader);
        struct function_entry function;
        if (raw.is_empty && section->ends_at_terminator)
            break;
        if (!reader.failed && (raw.is_empty || raw.is_common))
            continue;
        if (!common_entry_load(section, raw.common_offset, &common) ||
            !read_function(&raw.body, &common, &function))
            ++*damaged;
        else if (function.start < function.end && !vec_push(ret, function))
            return false;
    }
    return true;
}
