/* The floor for any table-valued function: constants(build_id, n) gives n rows of constants. */
#pragma once

#include <sqlite3.h>

int constants_register(sqlite3 *db);
