/* The only way in which SQLite is included. Two copies of SQLite in a process cancel each other's
 * locks, so the loadable extension calls only through its host's table of functions. Everything
 * else compiles the same sources with SQLITE_CORE and links libsqlite3. */
#pragma once

#include <sqlite3ext.h>

SQLITE_EXTENSION_INIT3
