/* Names PLT stubs "name@plt". No symbol table has them: each stub is decoded to the slot that it
 * jumps through, and the slot's relocation says whose it is. */
#pragma once

#include "ingest/elf/symbols.h"

/* `table` has the binary's own symbols, and is finished before and after. */
bool plt_add_symbols(struct symbol_table *table, const struct elf_file *image, struct error *error);
