#include "ingest/dwarf/units.h"

#include <dwarf.h>

enum { EMPTY_UNIT_SIZE = 12 };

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
    read_bytes(&reader, version == 5 ? 0 : encoding.offset_size);
    encoding.address_size = read_u8(&reader);
    read_bytes(&reader, version == 5 ? encoding.offset_size : 0);
    if (ret->type == DW_UT_skeleton || ret->type == DW_UT_split_compile)
        ret->dwo_id = read_uint(&reader, 8);
    else if (ret->type == DW_UT_type || ret->type == DW_UT_split_type)
        read_bytes(&reader, 8U + encoding.offset_size);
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

bool units_list(struct job *job, struct bytes info, bool big_endian, unit_headers *ret)
{
    for (uint64_t offset = 0; offset < info.size;) {
        struct unit_header header;
        if (unit_header_read(info, offset, big_endian, &header)) {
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
