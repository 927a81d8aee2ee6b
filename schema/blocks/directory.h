/* The directory is a layer's first block. It lists the others, which follow it in order of kind,
 * and holds what is too small for blocks of its own. docs/format-blocks.md specifies its columns.
 */
#pragma once

#include "schema/base/vec.h"
#include "schema/blocks/block.h"
#include "schema/blocks/fingerprint.h"

enum block_kind {
    BLOCK_CODE,
    BLOCK_FUNCTIONS,
    BLOCK_FILES,
    BLOCK_SYMBOLS,
    BLOCK_UNWIND,
    BLOCK_POSTINGS,
    BLOCK_KINDS
};

struct block_entry {
    uint64_t key;
    uint32_t checksum;
};

struct segment {
    uint64_t address, offset, file_size, memory_size, flags, alignment;
};

/* The load segments of one file. Tools such as patchelf move them, and keep the build id. */
typedef VEC(struct segment) segment_list;

struct segment_table {
    const struct segment *segments;
    size_t count;
};

struct section {
    uint64_t address, size, flags;
    const char *name;
};

struct directory {
    /* The blocks of kind k are blocks[first[k]] to blocks[first[k + 1] - 1]. */
    uint32_t first[BLOCK_KINDS + 1];
    uint32_t unknown_blocks; /* of later kinds, which follow those, and have no key here */
    struct block_entry *blocks;
    struct segment *segments;
    struct section *sections;
    size_t segment_count, section_count;
    struct fingerprint fingerprint;
    struct segment_table *layouts; /* in a layer with CONTENTS_LAYOUTS */
    size_t layout_count;
    uint64_t *missing_parts; /* rising; which they are, if they are as many as the record counts */
    size_t missing_part_count;
};

static inline uint32_t directory_count(const struct directory *directory, enum block_kind kind)
{
    return directory->first[kind + 1] - directory->first[kind];
}

/* The blocks of all kinds, known or not. */
static inline uint32_t directory_total(const struct directory *directory)
{
    return directory->first[BLOCK_KINDS] + directory->unknown_blocks;
}

/* How many blocks of a kind have a key of at most `key`. */
static inline size_t directory_blocks_up_to(const struct directory *directory, enum block_kind kind,
                                            uint64_t key)
{
    return count_up_to(directory->blocks + directory->first[kind], directory_count(directory, kind),
                       sizeof(*directory->blocks), key);
}

enum fault directory_encode(struct packer *packer, const struct directory *directory,
                            struct buffer *ret);

/* Check stored bytes against a layer's digest and decode them into one allocation. */
enum fault directory_load(struct unpacker *unpacker, struct bytes stored, uint64_t digest,
                          struct directory **ret, size_t *ret_size);
enum fault directory_decode(struct reader *columns, struct directory **ret, size_t *ret_size);

/* Check stored bytes against blocks[index] and decode them, as its kind says, into one
 * allocation. A block of an unknown kind is checked, and gives NULL. */
enum fault directory_load_block(const struct directory *directory, uint32_t index,
                                struct unpacker *unpacker, struct bytes stored, void **ret,
                                size_t *ret_size);

/* Both ends belong to it, so it can hold the last address. Empty if first > last. */
struct interval {
    uint64_t first, last;
};

#define ALL_ADDRESSES ((struct interval){0, UINT64_MAX})

static inline struct interval interval_meet(struct interval a, struct interval b)
{
    return (struct interval){MAX(a.first, b.first), MIN(a.last, b.last)};
}

/* The addresses for which a code or symbol block answers: up to the next one's first. */
struct interval block_interval(const struct directory *directory, enum block_kind kind,
                               uint32_t number);
