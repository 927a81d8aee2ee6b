/* The archive as imports and reports use it. */
#pragma once

#include "ingest/traces/builds.h"
#include "tools/builds/finder.h"

/* Answer an importer's questions through `finder`. */
struct trace_builds builds_of(struct finder *finder);

/* Give a trace database symlite's functions, over the finder's builds. Close it first. */
bool attach_builds(sqlite3 *db, struct finder *finder, struct engine **ret, struct error *error);
