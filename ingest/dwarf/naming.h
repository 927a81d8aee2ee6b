/* Holding a function's DWARF against the symbols at its address. */
#pragma once

#include "ingest/dwarf/origins.h"

/* Whether `symbol` names the described function or a clone or part of it. */
bool symbol_names(const struct symbol *symbol, const struct description *function);

/* The name of a function's own frames: DWARF's, unless that is missing, or is the bare form of a
 * mangled symbol at its entry. NULL if there is none. `copies` is the number of the
 * unit's functions that were folded into this one. */
const char *function_name_at(const struct symbol_table *symbols, uint64_t entry, size_t copies,
                             const struct description *function);
