/* From a name or a path to a layer's entries, and from those to blocks. All are for a
 * build_reader. */
#pragma once

#include "ext/engine.h"
#include "schema/posting_block.h"

typedef VEC(uint32_t) numbers;

void numbers_sort(numbers *list); /* and drop repeats */
bool numbers_hold(const numbers *sorted, uint32_t number);

/* One layer of a build that is being read. */
struct view {
    struct engine *engine;
    const struct build *build;
    struct layer *layer;
};

/* Append the function entries whose stored name is `name`, or with `as_prefix` starts with it. */
bool search_stored_name(struct view view, struct bytes name, bool as_prefix, numbers *ret,
                        struct error *error);

/* Append those that a user may mean by `name`, as docs/sql.md describes, and sort the list. */
bool search_name(struct view view, const char *name, numbers *ret, struct error *error);

/* Append the numbers of the files whose path is `pattern`, or fits it: `op` is
 * SQLITE_INDEX_CONSTRAINT_EQ, _LIKE or _GLOB. */
bool search_files(struct view view, int op, const char *pattern, numbers *ret, struct error *error);

/* Append the blocks that are listed under a key. */
bool search_postings(struct view view, uint64_t key, numbers *ret, struct error *error);
