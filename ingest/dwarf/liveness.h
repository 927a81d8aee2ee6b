/* Telling a unit's code from what the linker discarded, and left at some address all the same. */
#pragma once

#include "ingest/dwarf/origins.h"

/* If not, the sequences that start with the part become doubtful. */
bool part_is_live(struct worker *worker, const struct span *part,
                  const struct description *function);

/* Whether its lines count where the unit has no function. `painted` maps the unit's functions. */
bool sequence_is_live(const struct worker *worker, const struct sequence *sequence);

/* Whether a symbol has just the part's start and size. */
bool part_is_confirmed(const struct symbol_table *symbols, const struct span *part);
