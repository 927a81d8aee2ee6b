/* Other ways to name an address: by file offset, and by symbol or section. */
#pragma once

#include "ext/engine.h"

struct maybe_address {
    bool known;
    uint64_t address;
};

/* For a build_reader: the directory with the build's best segments, or NULL for an unknown build.
 */
const struct directory *build_layout(const struct build *build, bool *ret_true_offsets);

/* The address at which a byte of the binary's file is loaded. */
bool address_from_offset(struct engine *engine, const struct build_key *key, uint64_t offset,
                         struct maybe_address *ret, struct error *error);

/* The address of "name", "name+0x1c" or the kernel's "name+0x1c/0x80". Unknown if the name fits
 * several addresses; the size in the last form narrows them. */
bool address_from_name(struct engine *engine, const struct build_key *key, struct bytes text,
                       struct maybe_address *ret, struct error *error);
