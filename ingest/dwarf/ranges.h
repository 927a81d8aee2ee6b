/* The addresses that a DIE covers, without those that the linker has marked as discarded. */
#pragma once

#include "ingest/dwarf/attributes.h"
#include "ingest/dwarf/placement.h"
#include "ingest/spans.h"

/* What a unit's addresses and range lists are relative to. */
struct address_context {
    const struct handle *handle; /* of the unit's DIEs */
    struct encoding encoding;
    struct placement placement; /* is not set by the functions below */
    uint64_t base;
    struct bytes addresses; /* the unit's part of .debug_addr */
    struct bytes lists;     /* .debug_rnglists, or the unit's part of .debug_ranges */
    uint64_t list_table;    /* where in `lists` the unit's table of offsets is */
};

/* Take the context from a unit's DIE. */
void address_context_init(struct address_context *context, const struct handle *handle,
                          struct encoding encoding, struct attributes *unit);

/* Turn a skeleton's context into that of its split unit. */
void address_context_split(struct address_context *context, const struct handle *handle,
                           struct encoding encoding, struct attributes *skeleton);

/* An entry of the unit's table of addresses. False if there is none. */
bool address_at_index(const struct address_context *context, uint64_t index, uint64_t *ret);

/* Append the DIE's ranges that are not empty or marked as discarded. Each entry that is read takes
 * one from *budget; FAULT_INVALID means that it ran out. */
enum fault ranges_read(const struct address_context *context, struct attributes *die,
                       uint32_t owner, uint64_t *budget, spans *ret);
