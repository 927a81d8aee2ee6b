/* From a recording to rows of a trace database. */
#pragma once

#include "ingest/traces/builds.h"
#include "schema/sqlite.h"

/* --module PATH=BUILD. The path may be any number of whole trailing components. */
struct module_choice {
    char *path;
    struct build_id id;
    bool used; /* set by an import that met it */
};

struct import_options {
    struct trace_builds builds;
    VEC(struct module_choice) modules;
    struct build_id exe; /* may be empty */
    const char *exe_name;
    const char *jit_directory; /* may be NULL */
    bool totals_only;          /* add up the samples of a stack, without threads and times */
    void (*warn)(void *context, const char *message); /* may be NULL */
    void *context;
};

struct import_result {
    int64_t recording; /* its row */
    const char *format;
    bool replaced; /* an earlier import of the same, unchanged file */
    uint64_t lost;
};

/* Store one recording in one transaction. "-" is standard input. Messages start with the path, or
 * with the database's if that is at fault. */
bool trace_import(sqlite3 *db, const char *path, const struct import_options *options,
                  struct import_result *ret, struct error *error);
