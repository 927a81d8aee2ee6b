/* One recording is counted once, under whatever name it comes, and an import never makes it poorer.
 */
#pragma once

#include "schema/base/build_id.h"
#include "schema/base/error.h"
#include "schema/base/hash.h"
#include "schema/base/sqlite.h"
#include "schema/base/vec.h"

/* A module that was once shown to be a build, by a file that may be gone since. */
struct proven_module {
    char *path;
    struct build_id id;
};
typedef VEC(struct proven_module) proven_modules;

/* Append those of the earlier import of a file. The caller frees their paths. */
bool repeats_recall(sqlite3 *db, const char *path, proven_modules *ret, struct error *error);

enum repeat {
    REPEAT_NONE,
    REPEAT_REPLACES,  /* earlier imports of the same bytes, or of their beginning */
    REPEAT_IS_PART,   /* of an earlier import, which stays */
    REPEAT_IS_POORER, /* it has more cut stacks than the earlier one, which stays */
};

/* Give a recording that has just been stored from `path` its digest, and delete either it or its
 * earlier imports. *recording becomes the one that stays. Inside the transaction. */
bool repeats_resolve(sqlite3 *db, int64_t *recording, const char *path,
                     const uint8_t digest[HASH128_SIZE], enum repeat *ret, struct error *error);
