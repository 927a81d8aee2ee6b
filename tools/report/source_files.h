/* Source files, which are read only under a --source-root: their paths come from an archive. */
#pragma once

#include "tools/report/coverage.h"

struct source_file {
    const char *file;                 /* as recorded */
    const struct covered_line *lines; /* of that file */
    size_t line_count;
    char *path;     /* without links; NULL if no root has it */
    size_t matched; /* how many trailing components of `file` led there */
};

typedef VEC(struct source_file) source_list;

/* The files of sorted coverage, in its order. Each is looked for by the longest trailing part of
 * its path that leads to a regular file inside a root. Clear the list even after a failure. */
bool source_list_find(const struct coverage *coverage, const struct report *report,
                      source_list *ret, struct error *error);
void source_list_clear(source_list *sources);

/* Replace `ret` with the text of a file that was found, or give an errno value. */
int source_read(const struct source_file *source, struct buffer *ret);
