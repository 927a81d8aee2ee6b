/* The connections and engines behind the public handles. To tools an engine is opaque: it is what
 * the functions of this folder take. ext/api implements this. */
#pragma once

#include "ext/include/symlite_unwind.h"
#include "schema/base/error.h"
#include "schema/base/sqlite.h"

struct engine;

/* A private connection with the SQL functions on it. */
struct symlite {
    sqlite3 *db;
    struct engine *engine;
    sqlite3_stmt *symbolize; /* prepared on first use */
};

/* Give any connection the SQL functions. Their engine has no search path yet, and lasts until the
 * connection is closed. */
bool connection_add_functions(sqlite3 *db, struct engine **ret, struct error *error);

/* The handle through which a map reads its archives. */
struct symlite *map_handle(const struct symlite_map *map);
