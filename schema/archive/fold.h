/* Doing away with a row that no layer owns, and that is only the base of differences. */
#pragma once

#include "schema/archive/statement.h"

typedef VEC(int64_t) row_ids;

/* Delete row `id`, of `size` bytes, and make its differences anew from its `base`. If that is 0,
 * one of them becomes whole and the base of the others. Nothing is changed if that would take more
 * room, or if a row is damaged. Rows that may now be needless are appended to `touched`. Inside a
 * write. */
bool fold_row(struct archive *archive, int64_t id, int64_t base, int64_t size, row_ids *touched,
              struct error *error);
