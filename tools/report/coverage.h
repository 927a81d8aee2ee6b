/* How often each source line and function ran, from executed ranges, and what each line cost.
 * docs/traces/reports.md gives the rules. */
#pragma once

#include "schema/base/intern.h"
#include "tools/report/report.h"

struct line_cost {
    int64_t hits, weight;
};

/* Equal texts are the same pointer. */
struct covered_line {
    const char *file;
    uint32_t number;
    bool has_code; /* the ranges could have covered it */
    int64_t runs;
    struct line_cost self, total;
    uint32_t depth; /* how often it is on the stack that is being added */
};

struct covered_function {
    const char *file, *name; /* the linkage name */
    uint32_t line;
    uint32_t doubt; /* that `file` is right: how far after `line` its nearest code there is */
    int64_t entries;
};

/* A zeroed one is empty. */
struct coverage {
    VEC(struct covered_line) lines;
    VEC(struct covered_function) functions;
    struct intern line_keys;
    struct text_pool texts;
};

/* Add all lines and functions of the builds that the event's ranges are in; with NULL, any event's.
 * --exe limits it to that build. */
bool coverage_count(struct coverage *coverage, const struct report *report, const char *event,
                    struct error *error);

/* Add the costs in the report's profile. What is on no line, or not in the build that --exe names,
 * is *ret_elsewhere. */
bool coverage_add_costs(struct coverage *coverage, const struct report *report,
                        struct line_cost *ret_elsewhere, struct error *error);

/* These give NULL when memory runs out. A line is added if it is new, and is valid until the next
 * is; its file must be from coverage_file(). */
const char *coverage_file(struct coverage *coverage, const char *path);
struct covered_line *coverage_line(struct coverage *coverage, const char *file, uint32_t number);

/* Sort the lines by file and number, and the functions by file, name and line, with each once.
 * Nothing can be added afterwards. */
void coverage_sort(struct coverage *coverage);

void coverage_clear(struct coverage *coverage);

/* A sum of counts, which stops at the largest. */
static inline int64_t add_counts(int64_t a, int64_t b)
{
    return b > INT64_MAX - a ? INT64_MAX : a + b;
}
