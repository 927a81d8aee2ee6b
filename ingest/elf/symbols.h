/* A binary's function and data symbols, from all its tables, and which one covers each address. */
#pragma once

#include "ingest/elf/file.h"
#include "ingest/job.h"
#include "ingest/spans.h"
#include "schema/base/arena.h"
#include "schema/blocks/symbol_block.h"

struct symbol {
    uint64_t address, size;
    uint64_t limit; /* the end of its section */
    const char *name;
    uint32_t function; /* its name's id in the model, once that is settled */
    uint8_t kind, binding;
    bool is_indirect; /* an ifunc: the code is its resolver */
};

/* A zeroed one is empty. */
struct symbol_table {
    VEC(struct symbol) list; /* when finished: by address, and the best name first */
    spans map;               /* when finished: code only; owners are indexes into the list */
    struct arena names;
    bool lost_mini_symtab; /* .gnu_debugdata could not be read */
};

/* Add the symbols of `image`, which has the loaded bytes, and of `debug`, its debug file. Either
 * may be NULL. */
bool symbols_read(struct symbol_table *table, struct job *job, const struct elf_file *image,
                  const struct elf_file *debug, struct error *error);

/* The name is copied. These two fail only when memory runs out. */
bool symbols_add(struct symbol_table *table, struct symbol symbol);
bool symbols_finish(struct symbol_table *table);
void symbols_clear(struct symbol_table *table);

/* The symbols that start at `address`, and how many they are. */
const struct symbol *symbols_at(const struct symbol_table *table, uint64_t address,
                                size_t *ret_count);

/* Symbols of one function differ only in a suffix, or in the kind of constructor or destructor. */
bool is_same_function(const char *a, const char *b);
