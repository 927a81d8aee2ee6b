/* Other ways to name an address: by file offset, and by symbol or section. */
#pragma once

#include "schema/base/build_id.h"
#include "schema/base/error.h"
#include "schema/base/file_mapping.h"

struct engine;

struct maybe_address {
    bool known;
    uint64_t address;
    bool is_ambiguous; /* it is unknown because the name fits several */
};

struct mapped_address {
    bool known;
    uint64_t address;
    /* No stored layout of the build could have been mapped so: the file was another program, or a
     * rewritten copy. It depends on the mapping, and hardly on the offset. The address may still be
     * known, and is then right provided that the build is. */
    bool is_contradicted;
};

/* The address at which a byte of the binary's file is loaded. The mapping in which it was seen
 * chooses among the stored layouts; without one it is unknown where they disagree. A program that
 * is not position-independent runs at its ELF addresses, whatever layout is stored, and even if
 * none is. A mapping with an empty range counts as unknown. */
bool address_from_mapping(struct engine *engine, const struct build_key *key,
                          const struct file_mapping *mapping, uint64_t offset,
                          struct mapped_address *ret, struct error *error);

/* The address of "name", "name+0x1c" or the kernel's "name+0x1c/0x80". Unknown if the name fits
 * several addresses; the size in the last form narrows them. */
bool address_from_name(struct engine *engine, const struct build_key *key, struct bytes text,
                       struct maybe_address *ret, struct error *error);
