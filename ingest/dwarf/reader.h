/* Reads all the units of a binary's DWARF into a model, in parallel. */
#pragma once

#include "ingest/dwarf/sections.h"
#include "ingest/model/model.h"

/* If the .debug_info of `main` is not loaded, it is read along the way.
 * `shared` has the sections of the dwz file, or none. `image` is the binary, if it is at hand.
 * The model's symbols and code must be there already. A unit that is damaged or whose file is
 * missing costs a warning. */
bool dwarf_read(struct model *model, const struct elf_file *image,
                const struct debug_sections *main, const struct debug_sections *shared,
                struct error *error);
