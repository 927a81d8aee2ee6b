/* Telling two programs, or two edits of one, apart by their symbols. Stripping only takes symbols
 * away, so where two copies of a program both have some at an address, they have one in common. */
#pragma once

#include "ingest/binary.h"
#include "schema/archive/layer_reader.h"

struct symbol_key {
    uint64_t address;
    uint64_t hash; /* of its size, and its name without a version */
    bool is_local;
    bool is_function; /* and has a size */
};

/* By address and hash. */
typedef VEC(struct symbol_key) symbol_keys;

/* The caller frees the keys, even after a failure. */
bool symbol_keys_of_layer(struct layer_reader *layer, symbol_keys *ret, struct error *error);
bool symbol_keys_of_binary(const struct binary *binary, symbol_keys *ret, struct error *error);

struct symbol_rules {
    bool only_functions;
    bool are_equally_full; /* so neither is a stripped copy of the other */
};

/* Whether they contradict each other, and at what address. */
bool symbol_keys_conflict(const symbol_keys *a, const symbol_keys *b, struct symbol_rules rules,
                          uint64_t *ret_address);
