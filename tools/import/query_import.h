/* The rows of a user's own SELECT as a recording. */
#pragma once

#include "ingest/traces/import.h"
#include "tools/builds/finder.h"

/* Run `sql` on the database at `path`, which is only read, and store its rows in `db`. */
bool query_import(sqlite3 *db, const char *path, const char *sql, struct finder *finder,
                  const struct import_options *options, struct import_result *ret,
                  struct error *error);
