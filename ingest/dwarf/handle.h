/* Finds DIEs and their abbreviations. A handle learns of units as it is asked, so each thread has
 * its own over the same bytes.
 *
 * libdw is not used for this: when memory runs out in its tables of abbreviations, it aborts. */
#pragma once

#include "ingest/dwarf/units.h"
#include "schema/base/hash_table.h"

struct abbreviation_table;
struct unit_feed;

/* A unit that has been asked for. It lasts until its handle is closed or confined. */
struct die_unit {
    struct unit_header header;
    struct handle *handle;
    const struct abbreviation_table *table; /* NULL until a DIE of it is found */
    uint64_t string_base;                   /* in .debug_str_offsets; see attributes.c */
    uint8_t string_offset_size;             /* 0 until the base is known */
};

struct die {
    const uint8_t *at;
    struct die_unit *unit;
};

/* In the order of their offsets. */
struct unit_headers {
    const struct unit_header *items;
    size_t count;
};

/* Zero it, and set the first four. */
struct handle {
    struct debug_bytes bytes;   /* must outlive it */
    struct handle *shared;      /* of the file that dwz shares, or NULL */
    struct unit_feed *feed;     /* that is filling .debug_info, or NULL */
    struct unit_headers listed; /* all of them if they are known already, or none */

    VEC(struct die_unit *)
    units; /* in order, as far as they have been needed; or those of `listed` that have */
    hash_index listed_index;
    bool is_confined; /* to its one unit */
    VEC(struct abbreviation_table *) tables;
    hash_index table_index;
    bool out_of_memory; /* a DIE was not found for that reason */
};

void handle_close(struct handle *handle);

/* Forget all units, and know only this one. False when memory runs out. */
bool handle_confine(struct handle *handle, const struct unit_header *header);

/* The DIE at an offset of .debug_info. False if no unit has one there. `handle` may be NULL. */
bool handle_find_die(struct handle *handle, uint64_t offset, struct die *ret);

/* The same for an offset from the start of a unit in which a DIE has been found. */
bool unit_find_die(struct die_unit *unit, uint64_t offset, struct die *ret);

static inline struct die unit_first_die(struct die_unit *unit)
{
    return (struct die){unit->handle->bytes.of[DEBUG_INFO].data + unit->header.first_die, unit};
}

/* A reader from `at` to the end of the unit. */
static inline struct reader unit_reader(const struct die_unit *unit, const uint8_t *at)
{
    const struct debug_bytes *bytes = &unit->handle->bytes;
    return (struct reader){at, bytes->of[DEBUG_INFO].data + unit->header.end, bytes->big_endian,
                           false};
}

/* A reader at the tag of the unit's abbreviation with this code. It has failed if there is none. */
struct reader unit_abbreviation(const struct die_unit *unit, uint64_t code);
