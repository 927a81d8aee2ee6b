/* What the symbol tables and unwind rules add to the names of a profile's functions. */
#pragma once

#include "tools/report/profile_loader.h"

/* Do what the filter's no_inline and is_readable ask for. */
bool rename_functions(struct loader *loader, struct error *error);
