/* What the parts of a program take in two of its builds. */
#pragma once

#include "ext/query/handle.h"
#include "schema/base/build_id.h"
#include "tools/report/text_pool.h"

enum growth_unit { GROWTH_FUNCTIONS, GROWTH_VARIABLES, GROWTH_FILES };

enum { OLD_BUILD, NEW_BUILD, BUILD_PAIR };

struct growth_row {
    const char *names[BUILD_PAIR]; /* they differ for a file that has moved */
    int64_t bytes[BUILD_PAIR];     /* 0 where the build does not have it */
};

/* A zeroed one is empty. */
struct growth {
    VEC(struct growth_row) rows; /* those that are unchanged too, in no order */
    struct intern row_keys;
    struct text_pool texts;
};

/* The name of the code that has no source file. */
#define GROWTH_NO_FILE "[unknown]"

/* Each byte counts once. Clear `ret` even after a failure. */
bool growth_measure(struct symlite *handle, const struct build_id ids[BUILD_PAIR],
                    enum growth_unit unit, struct growth *ret, struct error *error);
void growth_clear(struct growth *growth);
