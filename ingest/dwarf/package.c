#include "ingest/dwarf/package.h"

#include <dwarf.h>

#include "ingest/dwarf/units.h"

enum { MAX_COLUMNS = 16, MAX_PROBES = 4096 };

struct package_index {
    uint64_t version, columns, units, slots;
    struct bytes ids, rows, kinds, offsets, sizes;
    bool big_endian;
};

static bool read_index(const struct debug_bytes *package, struct package_index *ret)
{
    struct reader reader = reader_at(package->of[DEBUG_CU_INDEX], 0, package->big_endian);
    /* Two bytes and padding in version 5, four bytes in version 2. */
    uint64_t first = read_uint(&reader, 2), second = read_uint(&reader, 2);
    *ret = (struct package_index){.version = first ?: second, .big_endian = package->big_endian};
    ret->columns = read_uint(&reader, 4);
    ret->units = read_uint(&reader, 4);
    ret->slots = read_uint(&reader, 4);
    if ((ret->version != 2 && ret->version != 5) || ret->columns > MAX_COLUMNS)
        return false;
    ret->ids = read_bytes(&reader, ret->slots * 8);
    ret->rows = read_bytes(&reader, ret->slots * 4);
    ret->kinds = read_bytes(&reader, ret->columns * 4);
    ret->offsets = read_bytes(&reader, ret->units * ret->columns * 4);
    ret->sizes = read_bytes(&reader, ret->units * ret->columns * 4);
    return !reader.failed;
}

static uint64_t cell(const struct package_index *index, struct bytes table, uint64_t number,
                     size_t size)
{
    struct reader reader = reader_at(table, number * size, index->big_endian);
    return read_uint(&reader, size);
}

/* Rows count from 1. */
static uint64_t find_row(const struct package_index *index, uint64_t id)
{
    uint64_t mask = index->slots - 1, slot = id & mask, step = (id >> 32 & mask) | 1;
    for (uint64_t i = 0; i < MIN(index->slots, MAX_PROBES); i++, slot = (slot + step) & mask) {
        uint64_t row = cell(index, index->rows, slot, 4);
        if (!row || cell(index, index->ids, slot, 8) == id)
            return row <= index->units ? row : 0;
    }
    return 0;
}

/* The index has only the low 32 bits of an offset. */
static uint64_t whole_offset(const struct debug_bytes *package, uint64_t low, uint64_t size,
                             uint64_t id)
{
    struct bytes info = package->of[DEBUG_INFO];
    for (uint64_t offset = low; info.size > UINT32_MAX && offset < info.size;
         offset += UINT64_C(1) << 32) {
        struct unit_header header;
        if (unit_header_read(info, offset, package->big_endian, &header) &&
            header.end - offset == size && (header.encoding.version < 5 || header.dwo_id == id))
            return offset;
    }
    return low;
}

bool package_find(const struct debug_bytes *package, uint64_t id, struct debug_bytes *ret)
{
    struct package_index index;
    uint64_t row = read_index(package, &index) ? find_row(&index, id) : 0;
    *ret = (struct debug_bytes){.big_endian = package->big_endian};
    ret->of[DEBUG_STR] = package->of[DEBUG_STR];
    for (uint64_t column = 0; row && column < index.columns; column++) {
        uint64_t kind = cell(&index, index.kinds, column, 4),
                 at = (row - 1) * index.columns + column;
        enum debug_section which;
        if (kind == DW_SECT_INFO)
            which = DEBUG_INFO;
        else if (kind == DW_SECT_ABBREV)
            which = DEBUG_ABBREV;
        else if (kind == DW_SECT_STR_OFFSETS)
            which = DEBUG_STR_OFFSETS;
        else if (kind == DW_SECT_RNGLISTS && index.version == 5)
            which = DEBUG_RNGLISTS;
        else
            continue;
        uint64_t offset = cell(&index, index.offsets, at, 4),
                 size = cell(&index, index.sizes, at, 4);
        if (which == DEBUG_INFO)
            offset = whole_offset(package, offset, size, id);
        struct reader section = reader_at(package->of[which], offset, false);
        ret->of[which] = read_bytes(&section, size);
    }
    return ret->of[DEBUG_INFO].size;
}
