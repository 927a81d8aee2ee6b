#include "ingest/dwarf/units.h"

#include <dwarf.h>

enum { EMPTY_UNIT_SIZE = 12, ABBREVIATIONS_RATIO = 32, KNOWN_TABLES = 251 };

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
           (encoding.address_size == 4 || encoding.address_size == 8);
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

static void write_empty_unit(uint8_t *at, uint64_t size, bool big_endian)
{
    if (size < EMPTY_UNIT_SIZE || size > INT32_MAX)
        return;
    memset(at, 0, EMPTY_UNIT_SIZE);
    for (unsigned i = 0; i < 4; i++)
        at[big_endian ? 3 - i : i] = (uint8_t)((size - 4) >> 8 * i);
    at[big_endian ? 5 : 4] = 4; /* the version */
    at[10] = 8;                 /* the address size */
}

bool units_list(struct job *job, const struct debug_bytes *bytes, unit_headers *ret)
{
    struct bytes info = bytes->of[DEBUG_INFO];
    bool big_endian = bytes->big_endian;
    for (uint64_t offset = 0; offset < info.size;) {
        struct unit_header header;
        if (unit_header_read(info, offset, big_endian, &header) &&
            header.abbreviations < bytes->of[DEBUG_ABBREV].size) {
            /* dwz moves nothing with an address into its partial units. */
            bool may_have_code = header.type == DW_UT_compile || header.type == DW_UT_skeleton ||
                                 header.type == DW_UT_split_compile;
            if (may_have_code && header.first_die < header.end && !vec_push(ret, header))
                return false;
            offset = header.end;
        } else if (only_zeros(info, offset)) {
            break;
        } else {
            job_warn(
                job,
                "the unit at offset 0x%llx of .debug_info is left out: its header is damaged or "
                "not of DWARF 2 to 5",
                (unsigned long long)offset);
            job->missing++;
            uint64_t next = find_next_unit(info, offset, big_endian);
            write_empty_unit((uint8_t *)info.data + offset, next - offset, big_endian);
            offset = next;
        }
    }
    return true;
}

bool abbreviation_skip(struct reader *table)
{
    bool inlines = read_varint(table) == DW_TAG_inlined_subroutine;
    read_u8(table); /* whether it has children */
    for (uint64_t name = 1, form = 0; name || form;) {
        name = read_varint(table);
        inlines |= name == DW_AT_dwo_name || name == DW_AT_GNU_dwo_name;
        if ((form = read_varint(table)) == DW_FORM_implicit_const)
            read_varint(table);
    }
    return inlines;
}

bool abbreviations_allow_inlining(struct bytes section)
{
    for (struct reader tables = reader_at(section, 0, false); reader_left(&tables);)
        if (read_varint(&tables) && abbreviation_skip(&tables))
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

bool units_check_sharing(const struct debug_bytes *bytes, struct error *error)
{
    struct bytes info = bytes->of[DEBUG_INFO], section = bytes->of[DEBUG_ABBREV];
    uint64_t left = (uint64_t)(info.size + section.size) * ABBREVIATIONS_RATIO + SHARING_SLACK;
    struct {
        uint64_t offset, size;
    } known[KNOWN_TABLES] = {0};
    struct unit_header header;
    for (uint64_t at = 0; unit_header_read(info, at, bytes->big_endian, &header); at = header.end) {
        __typeof__(*known) *table = &known[header.abbreviations % KNOWN_TABLES];
        if (!table->size || table->offset != header.abbreviations) {
            table->offset = header.abbreviations;
            table->size = abbreviations_size(section, table->offset);
        }
        if (__builtin_sub_overflow(left, table->size, &left))
            return fail(error, FAULT_CORRUPT,
                        "its units share abbreviations beyond the limit of %d times their size",
                        ABBREVIATIONS_RATIO);
    }
    return true;
}
