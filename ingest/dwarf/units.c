#include "ingest/dwarf/units.h"

#include <dwarf.h>

enum { EMPTY_UNIT_SIZE = 12, ABBREVIATIONS_RATIO = 32 };

struct reader read_measured(struct reader *reader, uint8_t *ret_offset_size)
{
    uint64_t length = read_uint(reader, 4);
    *ret_offset_size = length == UINT32_MAX ? 8 : 4;
    if (length == UINT32_MAX)
        length = read_uint(reader, 8);
    struct reader inner = reader_at(read_bytes(reader, length), 0, reader->big_endian);
    inner.failed = reader->failed;
    return inner;
}

/* The type must lie after the header. */
static void skip_type_fields(struct reader *reader, const uint8_t *unit, size_t offset_size)
{
    read_bytes(reader, 8);
    uint64_t type = read_uint(reader, offset_size);
    if (type < (uint64_t)(reader->at - unit) || type >= (uint64_t)(reader->end - unit))
        reader_fail(reader);
}

bool unit_header_read(struct bytes info, uint64_t offset, bool big_endian, struct unit_header *ret)
{
    struct reader outer = reader_at(info, offset, big_endian);
    struct encoding encoding;
    struct reader reader = read_measured(&outer, &encoding.offset_size);
    uint64_t version = read_uint(&reader, 2);
    if (version < 2 || version > 5)
        return false;
    encoding.version = (uint8_t)version;
    *ret = (struct unit_header){.start = offset,
                                .type = version == 5 ? read_u8(&reader) : DW_UT_compile};
    ret->abbreviations = read_uint(&reader, version == 5 ? 0 : encoding.offset_size);
    encoding.address_size = read_u8(&reader);
    ret->abbreviations += read_uint(&reader, version == 5 ? encoding.offset_size : 0);
    if (ret->type == DW_UT_skeleton || ret->type == DW_UT_split_compile)
        ret->dwo_id = read_uint(&reader, 8);
    else if (ret->type == DW_UT_type || ret->type == DW_UT_split_type)
        skip_type_fields(&reader, info.data + offset, encoding.offset_size);
    ret->encoding = encoding;
    ret->first_die = (uint64_t)(reader.at - info.data);
    ret->end = (uint64_t)(reader.end - info.data);
    return !reader.failed && ret->type >= DW_UT_compile && ret->type <= DW_UT_split_type &&
           (encoding.address_size == 2 || encoding.address_size == 4 || encoding.address_size == 8);
}

static bool only_zeros(struct bytes info, uint64_t offset)
{
    while (offset < info.size && !info.data[offset])
        offset++;
    return offset >= info.size;
}

static bool is_boundary(struct bytes info, uint64_t offset, bool big_endian)
{
    struct unit_header header;
    return offset == info.size || unit_header_read(info, offset, big_endian, &header);
}

/* The damaged unit's own length, if that leads to a header. Else the first place where two headers
 * follow each other, which chance all but rules out. */
static uint64_t find_next_unit(struct bytes info, uint64_t damaged, bool big_endian)
{
    struct reader reader = reader_at(info, damaged, big_endian);
    uint8_t offset_size;
    read_measured(&reader, &offset_size);
    uint64_t offset = (uint64_t)(reader.at - info.data);
    if (!reader.failed && offset >= damaged + EMPTY_UNIT_SIZE &&
        is_boundary(info, offset, big_endian))
        return offset;
    struct unit_header header;
    for (offset = damaged + EMPTY_UNIT_SIZE; offset < info.size; offset++)
        if (unit_header_read(info, offset, big_endian, &header) &&
            is_boundary(info, header.end, big_endian))
            return offset;
    return info.size;
}

bool unit_may_have_code(const struct unit_header *header)
{
    /* dwz moves nothing with an address into its partial units. */
    bool is_compiled = header->type == DW_UT_compile || header->type == DW_UT_skeleton ||
                       header->type == DW_UT_split_compile;
    return is_compiled && header->first_die < header->end;
}

static inline unsigned attribute_traits(uint64_t name, uint64_t form)
{
    bool is_split = name == DW_AT_dwo_name || name == DW_AT_GNU_dwo_name;
    bool is_link = form == DW_FORM_ref_addr || form == DW_FORM_GNU_ref_alt ||
                   form == DW_FORM_ref_sup4 || form == DW_FORM_ref_sup8 || form == DW_FORM_indirect;
    return (is_split ? ABBREVIATION_INLINES : 0) | (is_link ? ABBREVIATION_LINKS : 0);
}

/* Nearly all attributes are a byte for the name and one for the form, and have no traits. */
static inline void skip_plain_attributes(struct reader *table)
{
    const uint64_t notable = UINT64_C(1) | UINT64_C(1) << DW_FORM_ref_addr |
                             UINT64_C(1) << DW_FORM_indirect | UINT64_C(1) << DW_FORM_ref_sup4 |
                             UINT64_C(1) << DW_FORM_ref_sup8 |
                             UINT64_C(1) << DW_FORM_implicit_const;
    const uint8_t *at = table->at, *end = table->end;
    while (end - at >= 2 && at[0] < DW_AT_dwo_name && at[1] < 64 && !(notable >> at[1] & 1))
        at += 2;
    table->at = at;
}

unsigned abbreviation_skip(struct reader *table)
{
    unsigned traits = read_varint(table) == DW_TAG_inlined_subroutine ? ABBREVIATION_INLINES : 0;
    read_u8(table); /* whether it has children */
    for (;;) {
        skip_plain_attributes(table);
        uint64_t name = read_varint(table), form = read_varint(table);
        if (!name && !form)
            return traits;
        traits |= attribute_traits(name, form);
        if (form == DW_FORM_implicit_const)
            read_varint(table);
    }
}

bool abbreviations_have(struct bytes section, enum abbreviation_trait trait)
{
    for (struct reader tables = reader_at(section, 0, false); reader_left(&tables);)
        if (read_varint(&tables) && abbreviation_skip(&tables) & trait)
            return true;
    return false;
}

static uint64_t abbreviations_size(struct bytes section, uint64_t offset)
{
    struct reader table = reader_at(section, offset, false);
    size_t before = reader_left(&table);
    while (read_varint(&table))
        abbreviation_skip(&table);
    return before - reader_left(&table);
}

/* A table of abbreviations is read anew for each unit that uses it, so a small file could ask for
 * any amount of work. */
static bool charge_abbreviations(struct unit_list *list, uint64_t offset, struct error *error)
{
    const struct bytes *of = list->bytes->of;
    struct table_size *table = &list->known[offset % KNOWN_TABLES];
    if (!table->size || table->offset != offset)
        *table = (struct table_size){offset, abbreviations_size(of[DEBUG_ABBREV], offset)};
    list->abbreviation_bytes += table->size;
    uint64_t limit = (uint64_t)(of[DEBUG_INFO].size + of[DEBUG_ABBREV].size) * ABBREVIATIONS_RATIO;
    if (list->abbreviation_bytes > limit + SHARING_SLACK)
        return fail(error, FAULT_CORRUPT,
                    "its units share abbreviations beyond the limit of %d times their size",
                    ABBREVIATIONS_RATIO);
    return true;
}

static void skip_damage(struct unit_list *list)
{
    struct bytes info = list->bytes->of[DEBUG_INFO];
    if (only_zeros(info, list->end)) {
        list->end = info.size;
        return;
    }
    job_warn(list->job,
             "the unit at offset 0x%llx of .debug_info is left out: its header is damaged or not "
             "of DWARF 2 to 5",
             (unsigned long long)list->end);
    list->job->missing++;
    list->end = find_next_unit(info, list->end, list->bytes->big_endian);
}

bool unit_list_extend(struct unit_list *list, size_t filled, struct error *error)
{
    const struct debug_bytes *bytes = list->bytes;
    struct bytes info = {bytes->of[DEBUG_INFO].data, filled};
    list->is_complete = filled == bytes->of[DEBUG_INFO].size;
    while (list->end < filled) {
        struct unit_header header;
        bool is_sound = unit_header_read(info, list->end, bytes->big_endian, &header) &&
                        header.abbreviations < bytes->of[DEBUG_ABBREV].size;
        if (!is_sound && !list->is_complete)
            return true;
        if (!is_sound) {
            skip_damage(list);
            continue;
        }
        if (!charge_abbreviations(list, header.abbreviations, error))
            return false;
        if (!vec_push(&list->headers, header))
            return fail_nomem(error);
        list->end = header.end;
    }
    return true;
}
