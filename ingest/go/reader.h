/* Reads a Go binary's functions, lines and inlined calls from its own table. */
#pragma once

#include "ingest/model/model.h"

/* Whether the file, which may be NULL, has a table that go_read() can use. */
bool go_has_table(const struct elf_file *image);

/* Add pieces to `fragment`, which rank below DWARF's, and symbols to the model if `add_symbols`. A
 * damaged table costs a warning; it fails only when memory runs out. */
bool go_read(struct model *model, struct fragment *fragment, const struct elf_file *image,
             bool add_symbols, struct error *error);
