/* The archive as imports and reports use it. */
#pragma once

#include "ext/symlite.h"
#include "ingest/traces/builds.h"
#include "schema/sqlite.h"

/* Answer an importer's questions from `handle`. */
struct trace_builds builds_of(struct symlite *handle);

/* Their unwind(). */
bool unwind_sampled_stack(void *handle, const struct sampled_stack *stack, enum stack_end *ret,
                          struct error *error);

/* Give a trace database symlite's functions, over the archive or directory at `path`. */
bool attach_archive(sqlite3 *db, const char *path, struct error *error);
