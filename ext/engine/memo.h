/* The answers that symbolize() has given, ready to be given again: a trace has few addresses and
 * many samples. Finding frames in the blocks misses the processor's caches about five times a
 * frame, and finding them here twice in all.
 *
 * It holds its own copy of each name and path, as valid UTF-8, so it outlasts the blocks. SQLite
 * borrows those texts instead of copying them, and a memo lives until the last one is returned. It
 * only grows: the engine drops it whole. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/hash_table.h"
#include "schema/base/vec.h"

/* A place in the memo; 0 is none. */
typedef uint32_t memo_ref;

struct memo_text {
    memo_ref at;
    uint32_t size; /* 0 if it is unknown, or was not asked for */
};

struct memo_frame {
    struct memo_text function, linkage_name, file;
    uint32_t line, column, decl_line;
    uint32_t discriminator; /* plus one; 0 if the place is unknown */
};

/* Both kinds of entry begin with their key. */
struct memo_key {
    uint64_t owner, number;
};

struct memo_answer {
    struct memo_key key; /* the build's signature with the texts asked for, and the address */
    uint64_t function_offset;
    uint32_t count;
    bool is_named; /* the outermost function */
    struct memo_frame frames[];
};

struct memo_name {
    struct memo_key key; /* the layer's digest, and which text of which entry */
    struct memo_text text;
};

enum { MEMO_ALIGNMENT = 8, MEMO_SLAB_BITS = 21 };

struct memo {
    size_t references;
    size_t size; /* in bytes, all told */
    hash_index answers, names;
    VEC(struct memo_slab *) slabs;
    size_t used;            /* of the last slab */
    size_t size_at_release; /* when the heap last gave its free pages back */
};

/* With one reference; NULL when memory runs out. */
struct memo *memo_create(void);

/* Accepts NULL. */
void memo_unref(struct memo *memo);

/* A destructor for SQLite: drop the reference that was taken for a text of some memo. */
void memo_return_text(void *text);

/* Whether it cannot be trusted to hold another answer, whatever the memory. */
bool memo_is_full(const struct memo *memo);

static inline void *memo_at(const struct memo *memo, memo_ref ref)
{
    uint64_t offset = (uint64_t)ref * MEMO_ALIGNMENT;
    return (char *)memo->slabs.items[offset >> MEMO_SLAB_BITS] + offset % (1 << MEMO_SLAB_BITS);
}

/* Room that never moves, or 0 when memory runs out. */
memo_ref memo_allocate(struct memo *memo, size_t size);

/* The entry of `answers` or `names` with that key, or NULL. */
const void *memo_find(const struct memo *memo, const hash_index *index, struct memo_key key);

/* Enter a finished entry. False when memory runs out. */
bool memo_enter(struct memo *memo, hash_index *index, memo_ref entry);
