/* Where symbols without a size end. */
#pragma once

#include "ingest/elf/symbols.h"

/* In a finished table, end each of them where .eh_frame starts another function, whose own symbol
 * may have been stripped. `image` may be NULL. False when memory runs out. */
bool unsized_symbols_cut(struct symbol_table *table, const struct elf_file *image);
