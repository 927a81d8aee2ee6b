#include "tools/import/weight_scale.h"

#include <math.h>
#include <stdint.h>

#include "schema/base/vec.h"

bool weight_scale_choose(sqlite3_stmt *rows, int column, struct weight_scale *ret)
{
    static const struct weight_scale scales[] = {{1, "events"},         {1e3, "thousandths"},
                                                 {1e6, "millionths"},   {1e9, "billionths"},
                                                 {1e12, "trillionths"}, {1e15, "quadrillionths"}};
    double sum = 0, moved[COUNT_OF(scales)] = {0};
    sqlite3_reset(rows);
    while (sqlite3_step(rows) == SQLITE_ROW) {
        double weight = sqlite3_column_double(rows, column);
        if (!(weight > 0 && weight < 0x1p62))
            continue;
        sum += weight;
        for (size_t i = 0; i < COUNT_OF(scales) && weight * scales[i].factor < 0x1p62; i++) {
            double scaled = weight * scales[i].factor;
            moved[i] += fabs(scaled - (double)(int64_t)(scaled + 0.5));
        }
    }
    sqlite3_reset(rows);
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        *ret = scales[i];
        if (moved[i] <= 1e-6 * sum * ret->factor)
            return true;
    }
    return false;
}
