/* From run-time addresses to builds and their ELF addresses, by the text of a memory map. */
#pragma once

#include "schema/base/memory_map.h"

struct engine;
struct process_map;

/* The map of this text, which is parsed only if the engine's cache does not have it. Messages name
 * the line. */
bool process_map_open(struct engine *engine, struct bytes text, struct process_map **ret,
                      struct error *error);

/* Accepts NULL. */
void process_map_release(struct process_map *map);

const struct memory_map *process_map_contents(const struct process_map *map);

/* Which build a mapping is of; empty if nothing shows that. */
typedef bool build_chooser(void *context, const struct listed_mapping *listed, struct build_id *ret,
                           struct error *error);

/* Takes a stack's addresses in turn, innermost first. Zero the rest. */
struct stack_placer {
    struct engine *engine;
    struct process_map *map;
    build_chooser *choose; /* NULL goes by ids, and by paths if the engine trusts them */
    void *context;
    bool is_return; /* the next address, so that it is moved into its call */
};

/* Valid as long as the map, and until the next address is placed. */
struct placed_address {
    const struct listed_mapping *listed; /* NULL if nothing is mapped there */
    const struct build_key *key;         /* NULL if nothing shows the build */
    const char *hex_id;
    bool has_address;
    uint64_t address; /* ELF's if it is known, else the run-time one */
};

bool stack_place_next(struct stack_placer *placer, uint64_t address, struct placed_address *ret,
                      struct error *error);
