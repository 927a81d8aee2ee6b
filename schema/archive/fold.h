/* Doing away with a whole row that no layer owns, and that is only the base of differences. */
#pragma once

#include "schema/archive/statement.h"

/* Make one of the differences whole and the base of the others, and delete row `id`. Nothing is
 * changed if that would take more room, or if any of the rows is damaged. Inside a write. */
bool fold_row(struct archive *archive, int64_t id, struct error *error);
