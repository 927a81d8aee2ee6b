/* Where the units of a .debug_info lie. */
#pragma once

#include "ingest/dwarf/debug_bytes.h"
#include "ingest/job.h"

/* What units may read of shared tables, however small the file is. */
enum { SHARING_SLACK = 16 << 20 };

/* What the sizes of forms depend on. */
struct encoding {
    uint8_t version, address_size, offset_size;
};

struct unit_header {
    uint64_t start, first_die, end;
    uint64_t abbreviations; /* its table's offset */
    uint64_t dwo_id;        /* of DWARF 5's skeleton and split units */
    struct encoding encoding;
    uint8_t type; /* DW_UT_compile before DWARF 5 */
};

/* An initial length, which also says whether offsets have 4 bytes or 8. Gives a reader over what
 * it measures, and steps over that. */
struct reader read_measured(struct reader *reader, uint8_t *ret_offset_size);

/* False unless a sound header is at `offset`. */
bool unit_header_read(struct bytes info, uint64_t offset, bool big_endian, struct unit_header *ret);

bool unit_may_have_code(const struct unit_header *header);

enum { KNOWN_TABLES = 251 };

/* The sound units of a .debug_info, as far as it has been read. Zero it and set the first two. */
struct unit_list {
    struct job *job;
    const struct debug_bytes *bytes;
    VEC(struct unit_header) headers;
    uint64_t end; /* of what has been listed, which is not read again */
    bool is_complete;
    uint64_t abbreviation_bytes; /* of each unit's table, shared or not */
    struct table_size {
        uint64_t offset, size;
    } known[KNOWN_TABLES];
};

/* Append the units that end within the first `filled` bytes. A damaged header costs a warning and
 * that unit, and nothing after it is listed until all bytes are there. */
bool unit_list_extend(struct unit_list *list, size_t filled, struct error *error);

enum abbreviation_trait {
    /* Its DIEs are inlined calls, or skeletons, which may stand for some. That tells full DWARF
     * from line tables alone. */
    ABBREVIATION_INLINES = 1,
    /* They may refer to a DIE of another unit or file. */
    ABBREVIATION_LINKS = 2,
};

/* Step over an abbreviation whose code has been read, and give its traits. */
unsigned abbreviation_skip(struct reader *table);

/* Whether any abbreviation of a .debug_abbrev has the trait. */
bool abbreviations_have(struct bytes section, enum abbreviation_trait trait);
