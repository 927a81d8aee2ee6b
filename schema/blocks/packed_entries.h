/* The function and file blocks of format 2. Each entry is told as a change to the one before, which
 * in sorted order is often another instance of its template. docs/format-packed.md specifies them.
 */
#pragma once

#include "schema/blocks/function_block.h"
#include "schema/blocks/packed_names.h"

enum { BLOCK_MAX_SITES = 1 << 24 };

/* An entry's shape is SHAPE_SAME, or 1 + its kind of declaration + 3 * its number of sites. One
 * with more than SITE_GROUP is long: each group of its sites stands alone, and can be skipped. */
enum { SHAPE_SAME, DECLARED_SAME = 0, DECLARED_IN_SAME_FILE, DECLARED_ELSEWHERE, DECLARED_KINDS };

/* Its symbol blocks are none, those of the last entry that had any, or 1 less than this many. */
enum { SYMBOLS_NONE, SYMBOLS_SAME, SYMBOLS_LISTED };

/* A site's head takes one of the next sites of the entry before, or changes the file, or is
 * HEAD_LINE + (lines << 2 | flags). */
enum { HEAD_FILE = 3, HEAD_LINE, IS_CALL = 1, HAS_DISCRIMINATOR = 2 };
enum { AFTER_START, AFTER_SAME_LINE, AFTER_NEW_LINE, AFTER_OWN_SITE, AFTER_TAKEN_SITE };

/* A callee is a recent one, or told from one of these, or is close to the taken site's. */
enum {
    RECENT_CALLEES = 8,
    FROM_TAKEN = RECENT_CALLEES,
    FROM_LAST,
    FROM_OWN,
    FROM_COMMON,
    NEAR_TAKEN,
};

/* The last callees that were not told as recent ones. Zero it. */
struct recent_callees {
    uint32_t numbers[RECENT_CALLEES];
    uint32_t count;
};

/* The newest is 0. */
static inline uint32_t recent_callee(const struct recent_callees *recent, uint32_t age)
{
    return recent->numbers[(recent->count - 1 - age) % RECENT_CALLEES];
}

static inline void note_callee(struct recent_callees *recent, uint32_t callee)
{
    recent->numbers[recent->count++ % RECENT_CALLEES] = callee;
}

/* Where an entry's parts lie in its reader. */
struct read_entry {
    struct function function; /* without its pointers */
    size_t name, sites, symbol_blocks;
};

/* A zeroed one is ready. It reuses its memory from block to block. */
struct entry_reader {
    struct name_window names;
    VEC(struct site) sites;
    VEC(uint32_t) symbol_blocks;
    VEC(struct read_entry) entries;
};

/* Which block it is. */
struct entry_source {
    const struct packed_block *block;
    const struct codebook *book;
    uint32_t number; /* among those of its kind */
    bool has_sites;  /* it holds functions, not files */
};

/* Decode one entry, whose `sites` are only those of one group, if it has that. It is valid until
 * the reader's next use. An unused slot is damage. */
enum fault packed_entry_read(struct entry_source source, uint32_t slot, uint32_t group,
                             struct entry_reader *reader, struct function *ret);

/* Decode all entries of the slot's piece into the reader, but not the sites of long ones. */
enum fault packed_neighbours_read(struct entry_source source, uint32_t slot,
                                  struct entry_reader *reader);
struct function entry_reader_at(const struct entry_reader *reader, size_t index);

/* Decode all into a function_block. */
enum fault packed_entries_decode(struct entry_source source, struct entry_reader *reader,
                                 void **ret, size_t *ret_size);
void entry_reader_clear(struct entry_reader *reader);
