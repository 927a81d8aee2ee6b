/* Steps through a unit's DIEs without decoding them. Nineteen in twenty describe types and
 * variables. So each abbreviation is compiled into runs of bytes to jump over, and once more, for
 * the DIEs that matter, into the offsets of their attributes. */
#pragma once

#include "ingest/dwarf/attributes.h"

#define NOT_COMPILED UINT32_MAX

/* Jump `skip` bytes, then step over a value of `form`, unless that is 0, which ends the DIE. */
struct move {
    uint32_t skip;
    uint16_t form;
    bool is_sibling, is_location;
};

/* The same, noting where the attribute `which` is. */
struct field {
    uint32_t skip;
    uint16_t form;
    uint8_t which;
    bool is_variable;        /* else its size is part of the next skip */
    const uint8_t *constant; /* of DW_FORM_implicit_const */
};

struct abbreviation {
    const uint8_t *specification; /* its tag, and what follows */
    uint64_t unit;                /* the count of die_reader_start() calls when it was found */
    uint32_t first_move, first_field;
    int tag;
    bool has_children, has_code, has_indirect_form;
};

/* A zeroed one is ready for die_reader_start(). It reuses its memory from unit to unit. */
struct die_reader {
    struct reader reader;
    struct reader table; /* the abbreviations that have not been found yet */
    struct encoding encoding;
    const uint8_t *unit_start, *table_end;
    struct die_unit *die_unit;
    uint64_t unit;
    VEC(struct abbreviation) abbreviations; /* by code */
    VEC(struct move) moves;
    VEC(struct field) fields;
};

struct entry {
    const struct abbreviation *abbreviation; /* NULL at the end of a list of children */
    const uint8_t *start;
    uint64_t sibling;        /* its offset in the unit, or 0 */
    const uint8_t *location; /* the size of a variable's expression, which follows it; or NULL */
};

void die_reader_start(struct die_reader *die_reader, struct die_unit *unit);
void die_reader_clear(struct die_reader *die_reader);

/* Step over the next DIE. Its abbreviation is valid until the next call on the die_reader. */
enum fault die_reader_next(struct die_reader *die_reader, struct entry *ret);

/* Jump over the children of the entry just read, if it says where they end. */
bool die_reader_jump(struct die_reader *die_reader, const struct entry *entry);

/* attributes_read(), only quicker for a DIE of this unit. */
enum fault die_reader_attributes(struct die_reader *die_reader, struct die die,
                                 struct attributes *ret);

static inline struct die die_reader_die(const struct die_reader *die_reader,
                                        const struct entry *entry)
{
    return (struct die){entry->start, die_reader->die_unit};
}
