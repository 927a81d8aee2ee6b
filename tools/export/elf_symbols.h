/* The symbols of all slices as .symtab. */
#pragma once

#include "tools/export/elf_output.h"
#include "tools/export/slices.h"

/* *ret is what must last until the file is written, for free(). */
void add_symbol_table(struct elf_output *output, const struct slices *slices, void **ret);
