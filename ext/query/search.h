/* From a name or a path to a layer's entries, and from those to blocks. All are for a
 * build_reader. */
#pragma once

#include "ext/engine/view.h"
#include "schema/blocks/posting_block.h"

typedef VEC(uint32_t) numbers;

void numbers_sort(numbers *list); /* and drop repeats */
bool numbers_hold(const numbers *sorted, uint32_t number);

/* Append the function entries whose stored name is `name`, or with `as_prefix` starts with it. */
bool search_stored_name(struct view view, struct bytes name, bool as_prefix, numbers *ret,
                        struct error *error);

/* Append those that a user may mean by `name`, as docs/sql.md describes, and sort the list. */
bool search_name(struct view view, const char *name, numbers *ret, struct error *error);

/* The next two serve SQL's `=`. They append every entry whose column equals `name`, and its
 * versioned forms, and sort the list. */

/* By the name as stored. Not if may_be_respelled(name). */
bool search_linkage_name(struct view view, const char *name, numbers *ret, struct error *error);

/* By the demangled name. Only if shown_name_is_indexed(name). */
bool search_shown_name(struct view view, const char *name, numbers *ret, struct error *error);

/* Whether text that SQL has shown may differ from the stored bytes. */
bool may_be_respelled(const char *shown);

bool shown_name_is_indexed(const char *name);

/* Append the numbers of all files whose path, as SQL shows it, is `pattern` or fits it, and perhaps
 * of a few more, and sort the list. `op` is SQLITE_INDEX_CONSTRAINT_EQ, _LIKE or _GLOB. */
bool search_files(struct view view, int op, const char *pattern, numbers *ret, struct error *error);

/* Append the blocks that are listed under a key. */
bool search_postings(struct view view, uint64_t key, numbers *ret, struct error *error);
