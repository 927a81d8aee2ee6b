/* From an address to its unwind rule. */
#pragma once

#include "ext/engine/view.h"
#include "schema/blocks/unwind_block.h"

/* Zero it. It holds its block. */
struct found_rule {
    bool build_known, has_eh_frame; /* of the whole build */
    const struct unwind_rule *rule; /* NULL if there is none here */
    uint16_t machine;
    struct interval addresses; /* that have this rule, or that have none */
    uint64_t function_start, function_end;
    struct block *block;
};

/* Replace `found` by that of an address. */
bool rule_find(struct engine *engine, const struct build_key *key, uint64_t address,
               struct found_rule *found, struct error *error);
void found_rule_clear(struct found_rule *found);
