/* The formats of `symlite report`. Each is a file here. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "schema/base/build_id.h"
#include "tools/report/profile.h"

struct report {
    sqlite3 *db; /* the trace tables, read-only and without their views, and symlite's functions */
    struct engine *engine;  /* behind those */
    const char *event;      /* the name of the event that is reported; it may have several rows */
    const char *unit;       /* of its weights; NULL if it has none */
    bool has_ranges;        /* the event is of executed ranges, not of samples */
    struct profile profile; /* of that event */

    const char *title;      /* the file name of the trace */
    struct build_id exe;    /* --exe, or empty */
    strings source_roots;   /* --source-root */
    const char *base_title; /* of the profile that it is compared with */
    int64_t base_hits;
    const enum slice_kind *slices; /* ended by SLICE_NONE */
    bool by_line, by_module, by_slices_alone, json, full_names;
    size_t limit; /* of rows or files; 0 for all */
    size_t width; /* of a terminal, if `limit` counts its lines; else 0 */

    void (*opened)(const struct stat *status); /* is told of each source file that is read */
    FILE *stream;
    struct buffer out; /* written to the stream by report_flush() and at the end */
};

/* Call it now and then. It writes only when much has gathered. */
bool report_flush(struct report *report, struct error *error);

bool report_is_timed(const struct report *report);

/* A time with its unit, or else a number, right-aligned in `width` columns. */
void report_put_weight(struct report *report, int width, int64_t weight);

/* The function's name as top and flame show it. The caller frees it; NULL when memory runs out. */
char *report_short_name(const struct report *report, const struct profile_function *function);

typedef bool report_writer(struct report *report, struct error *error);

report_writer write_top, write_folded, write_flame, write_pprof, write_callgrind, write_lcov,
    write_annotate;
