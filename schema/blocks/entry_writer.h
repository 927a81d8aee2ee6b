/* Writing the function and file blocks of format 2. */
#pragma once

#include "schema/blocks/packed_entries.h"

/* The bytes with which an entry's name begins like the one before: what a cut there would lose. */
size_t entry_shared_prefix(const struct function *entries, size_t index);

/* The entries are sorted by name, and their numbers are those of one block's slots. FAULT_INVALID
 * means that they are too large for a block. */
enum fault entries_encode(struct name_writer *names, struct packed_writer *out,
                          const struct function *entries, size_t count, bool has_sites,
                          struct buffer *ret);
