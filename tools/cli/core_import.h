/* A core dump as a recording, with a sample for each thread. */
#pragma once

#include "ingest/traces/import.h"
#include "tools/builds/finder.h"

bool core_import(sqlite3 *db, const char *path, struct finder *finder,
                 const struct import_options *options, struct import_result *ret,
                 struct error *error);
