/* One recording is counted once, under whatever name it comes. */
#pragma once

#include "schema/error.h"
#include "schema/hash.h"
#include "schema/sqlite.h"

/* Give a recording that has just been stored from `path` its digest, and delete the earlier imports
 * of the same bytes, or of their beginning. Inside the transaction. */
bool repeats_remove(sqlite3 *db, int64_t recording, const char *path,
                    const uint8_t digest[HASH128_SIZE], bool *ret_any, struct error *error);
