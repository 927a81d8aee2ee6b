/* Weights are whole numbers, so a user's fractions are counted in a finer unit. */
#pragma once

#include <stdbool.h>

#include "schema/base/sqlite.h"

struct weight_scale {
    double factor;
    const char *unit;
};

/* The coarsest at which rounding moves less than a millionth of a column's sum; false if there is
 * none. It runs the statement from its start, and resets it. */
bool weight_scale_choose(sqlite3_stmt *rows, int column, struct weight_scale *ret);
