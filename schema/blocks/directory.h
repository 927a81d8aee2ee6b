/* The directory is a layer's first block. It lists the others, in order of kind, and holds what is
 * too small for blocks of its own. docs/format-blocks.md specifies its columns. */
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
    BLOCK_CODEBOOK, /* a layer that has one has packed blocks of the first three kinds */
    BLOCK_KINDS
};

struct block_entry {
    uint64_t key;
    uint32_t checksum;
    /* With a codebook. Of a code or symbol block: the entry of its first function or symbol, which
     * a later build gives the same number. Of the nth function or file block: the number of the one
     * that is nth by name. */
    uint32_t mark;
    uint32_t row; /* where it is stored, among the rows after the directory's */
};

/* Minima of hashes, half of its names and half of its code. Similar layers have many in common. */
enum { LIKENESS_SIZE = 16 };

struct segment {
    uint64_t address, offset, file_size, memory_size, flags, alignment;
};

typedef VEC(struct segment) segment_list;

/* The load segments of one file. Tools such as patchelf move them, and keep the build id. */
struct segment_table {
    const struct segment *segments;
    size_t count;
};

struct section {
    uint64_t address, size, flags;
    const char *name;
    uint32_t number; /* of its header; 0 if that is unknown */
};

/* What an exported debug file must repeat. All is 0 if it is unknown. */
struct elf_header {
    uint64_t elf_class, byte_order, machine, abi, flags, entry;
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
    struct elf_header header;
    const char *soname;            /* or NULL */
    struct segment_table *layouts; /* in a layer with CONTENTS_LAYOUTS */
    size_t layout_count;
    uint64_t *missing_parts; /* rising; which they are, if they are as many as the record counts */
    size_t missing_part_count;
    bool has_likeness;
    uint32_t likeness[LIKENESS_SIZE];
    bool has_additions; /* a column or a kind of block that this release does not know */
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

/* How many rows after the directory blocks[index] is. */
static inline int64_t directory_row(const struct directory *directory, uint32_t index)
{
    return directory->blocks[index].row + (int64_t)1;
}

/* Of blocks[index]; BLOCK_KINDS if it is unknown. */
static inline enum block_kind directory_kind(const struct directory *directory, uint32_t index)
{
    enum block_kind kind = BLOCK_CODE;
    while (kind < BLOCK_KINDS && index >= directory->first[kind + 1])
        kind++;
    return kind;
}

static inline bool directory_is_packed(const struct directory *directory)
{
    return directory_count(directory, BLOCK_CODEBOOK);
}

static inline bool block_is_packed(const struct directory *directory, uint32_t index)
{
    return index < directory->first[BLOCK_SYMBOLS] && directory_is_packed(directory);
}

/* An entry is in the function or file block that its number gives when shifted by this. */
static inline unsigned directory_slot_bits(const struct directory *directory)
{
    return directory_is_packed(directory) ? PACKED_SLOT_BITS : MAX_SLOT_BITS;
}

/* The entries of a kind have numbers below this. */
static inline size_t directory_numbers(const struct directory *directory, enum block_kind kind)
{
    return (size_t)directory_count(directory, kind) << directory_slot_bits(directory);
}

/* The number of the function or file block that comes `nth` by name. Empty ones come last. */
static inline uint32_t directory_by_name(const struct directory *directory, enum block_kind kind,
                                         uint32_t nth)
{
    return directory_is_packed(directory) ? directory->blocks[directory->first[kind] + nth].mark
                                          : nth;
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
