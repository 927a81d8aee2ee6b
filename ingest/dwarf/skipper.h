/* Steps through a unit's DIEs without decoding them. Nineteen in twenty describe types and
 * variables, and dwarf_siblingof() would interpret each one's abbreviation anew, once for every
 * level above it. Here libdw's abbreviations are compiled into runs of bytes to jump over. */
#pragma once

#include "ingest/dwarf/attributes.h"

/* Jump `skip` bytes, then step over a value of `form`, unless that is 0, which ends the DIE. */
struct move {
    uint32_t skip;
    uint16_t form;
    bool is_sibling, is_location;
};

struct abbreviation {
    Dwarf_Abbrev *libdw;
    uint64_t unit; /* the count of skipper_start() calls when it was compiled */
    uint32_t first_move;
    int tag;
    bool has_children, has_code;
};

/* A zeroed one is ready for skipper_start(). It reuses its memory from unit to unit. */
struct skipper {
    struct reader reader;
    struct encoding encoding;
    const uint8_t *unit_start;
    Dwarf_Die unit_die;
    uint64_t unit;
    VEC(struct abbreviation) abbreviations; /* by code */
    VEC(struct move) moves;
};

struct entry {
    const struct abbreviation *abbreviation; /* NULL at the end of a list of children */
    const uint8_t *start;
    uint64_t sibling;        /* its offset in the unit, or 0 */
    const uint8_t *location; /* the size of a variable's expression, which follows it; or NULL */
};

void skipper_start(struct skipper *skipper, const struct handle *handle,
                   const struct unit_header *header, const Dwarf_Die *unit_die);
void skipper_clear(struct skipper *skipper);

/* Step over the next DIE, which is described until the next call. */
enum fault skipper_next(struct skipper *skipper, struct entry *ret);

/* Jump over the children of the entry just read, if it says where they end. */
bool skipper_jump(struct skipper *skipper, const struct entry *entry);

static inline Dwarf_Die skipper_die(const struct skipper *skipper, const struct entry *entry)
{
    return (Dwarf_Die){.addr = (void *)entry->start,
                       .cu = skipper->unit_die.cu,
                       .abbrev = entry->abbreviation->libdw};
}
