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

typedef VEC(struct unit_header) unit_headers;

/* An initial length, which also says whether offsets have 4 bytes or 8. Gives a reader over what
 * it measures, and steps over that. */
struct reader read_measured(struct reader *reader, uint8_t *ret_offset_size);

/* False unless a sound header is at `offset`. */
bool unit_header_read(struct bytes info, uint64_t offset, bool big_endian, struct unit_header *ret);

/* Append the units that may describe code. A damaged header costs a warning and that unit. Since
 * a handle would stop there, it is overwritten with that of an empty unit which reaches to the next
 * sound one. False when memory runs out. */
bool units_list(struct job *job, const struct debug_bytes *bytes, unit_headers *ret);

/* A table of abbreviations is read anew for each unit that uses it, so a small file could ask for
 * any amount of work. Call this after units_list(). */
bool units_check_sharing(const struct debug_bytes *bytes, struct error *error);

/* Step over an abbreviation whose code has been read, and say whether its DIEs are inlined calls or
 * skeletons, which may stand for some. */
bool abbreviation_skip(struct reader *table);

/* Whether any unit may describe inlined calls, which tells full DWARF from line tables alone. */
bool abbreviations_allow_inlining(struct bytes section);
