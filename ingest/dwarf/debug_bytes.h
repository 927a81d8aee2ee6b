/* The bytes from which DWARF is decoded. */
#pragma once

#include "schema/base/bytes.h"

enum debug_section {
    DEBUG_INFO,
    DEBUG_STR,
    DEBUG_LINE,
    DEBUG_RNGLISTS,
    DEBUG_RANGES,
    DEBUG_ABBREV,
    DEBUG_ADDR,
    DEBUG_STR_OFFSETS,
    DEBUG_LINE_STR,
    DEBUG_CU_INDEX,
    DEBUG_SECTION_COUNT
};

/* Views of the sections, or of one unit's share of them. String sections are trimmed. */
struct debug_bytes {
    struct bytes of[DEBUG_SECTION_COUNT];
    bool big_endian;
};
