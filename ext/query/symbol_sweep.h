/* All of a build's symbols, with their names as they are stored. */
#pragma once

#include "schema/base/build_id.h"
#include "schema/base/error.h"
#include "schema/blocks/directory.h"
#include "schema/blocks/symbol_block.h"

struct engine;

struct swept_symbol {
    uint64_t address, size;
    size_t name; /* where it starts in the names */
    uint8_t kind, binding;
    uint8_t rank; /* of its layer */
};

/* A zeroed one is empty. */
struct symbol_sweep {
    VEC(struct swept_symbol) symbols; /* by address, and the richest layer's first */
    struct buffer names;              /* each with a NUL */
};

/* Fill it with the symbols that start in the window. One that several layers have is there once. */
bool symbol_sweep_read(struct engine *engine, const struct build_key *key, struct interval window,
                       struct symbol_sweep *ret, struct error *error);

static inline const char *swept_name(const struct symbol_sweep *sweep,
                                     const struct swept_symbol *symbol)
{
    return (const char *)sweep->names.data + symbol->name;
}

void symbol_sweep_clear(struct symbol_sweep *sweep);
