/* What the cache holds. Each item is one allocation with a count of references, of which the cache
 * has one. Most are keyed by their layer's digest, and so are right for as long as they last,
 * whatever becomes of the archives. */
#pragma once

#include "ext/engine/archive_set.h"
#include "schema/archive/record.h"
#include "schema/base/memory_map.h"
#include "schema/blocks/directory.h"
#include "schema/blocks/function_block.h"

enum item_kind {
    ITEM_BUILD,
    ITEM_PACKED, /* a packed block as it is stored, by its index in the directory */
    ITEM_BLOCK,  /* any block, decoded whole; likewise */
    ITEM_PIECE,  /* a decoded piece of a packed code block */
    ITEM_ENTRY,  /* by its number */
    ITEM_SITES,  /* one group of a long entry's */
    ITEM_TEXT,   /* a path, by the file's number */
    ITEM_ROW,    /* by the build's signature, and the high bits of its addresses */
    ITEM_MAP,    /* by a hash of its text */
    ITEM_KINDS
};

struct item_key {
    uint64_t owner, number;
    enum item_kind kind;
};

struct item {
    uint64_t owner, number;
    uint32_t references;
    uint8_t kind;
    uint8_t credit; /* the turns for which it may go unused */
    bool is_cached;
    size_t size;
    struct item *next;
};

/* Accepts NULL. It may be called after the cache is gone. */
void item_release(struct item *item);

static inline void item_hold(struct item *item)
{
    item->references++;
}

/* Of the three kinds that hold a block or a piece. */
struct block {
    struct item item;
    void *decoded;
    uint32_t entries_read; /* from a packed block, one at a time */
};

/* The one copy of a name or a path, which SQL borrows. */
struct text {
    struct item item;
    struct text *shown; /* a name demangled, which may be itself; NULL until that is wanted */
    uint32_t size;
    bool is_ascii;
    char data[]; /* with a NUL */
};

/* With one reference, and in no cache. NULL when memory runs out. */
struct text *text_create(struct bytes bytes);

static inline struct bytes text_bytes(const struct text *text)
{
    return text ? (struct bytes){(const uint8_t *)text->data, text->size} : (struct bytes){0};
}

/* An entry of the function blocks. Its item is its name's. That is followed by its sites, unless it
 * is long, and then by its symbol blocks. */
struct entry {
    uint32_t decl_file, decl_line;
    uint32_t site_count, symbol_block_count;
    struct text name;
};

/* With one reference, and in no cache. NULL when memory runs out. */
struct entry *entry_create(const struct function *function);

/* Accepts NULL. */
static inline struct entry *entry_of(struct item *item)
{
    return item ? (struct entry *)((char *)item - offsetof(struct entry, name)) : NULL;
}

static inline bool is_long(uint32_t site_count)
{
    return site_count > SITE_GROUP;
}

static inline struct site *entry_sites(const struct entry *entry)
{
    size_t start = offsetof(struct entry, name.data) + entry->name.size + sizeof(uint32_t);
    return (struct site *)((char *)entry + start / sizeof(uint32_t) * sizeof(uint32_t));
}

static inline uint32_t *entry_symbol_blocks(const struct entry *entry)
{
    return (uint32_t *)(entry_sites(entry) + (is_long(entry->site_count) ? 0 : entry->site_count));
}

struct site_group {
    struct item item;
    struct site sites[SITE_GROUP];
};

/* What is unknown is NULL or 0. */
struct frame {
    struct text *name, *file;
    struct text *shown; /* the name's, once frame_shown() has been asked */
    uint32_t line, column, discriminator, decl_line;
};

/* Addresses that have the same frames. */
struct row {
    struct item item;
    struct interval addresses;
    uint64_t function_address; /* from where the outermost function's offsets count */
    size_t count;
    struct frame frames[]; /* innermost first */
};

/* A memory map, parsed. */
struct process_map {
    struct item item;
    struct memory_map parsed;
    struct mapped_build **builds; /* by mapping; each is NULL until it is wanted */
};

struct layer {
    struct layer_record record;
    struct directory *directory;
    struct item_key codebook; /* until that has been read, a key of nothing */
    size_t size;
};

/* An id as it was asked for, and what it stood for when the archives were last searched. */
struct build {
    struct item item;
    uint64_t generation; /* the engine's, at that search */
    uint64_t signature;  /* of its layers: equal ones give equal answers */
    struct archive_ref archive;
    size_t layer_count; /* 0 for an unknown build */
    struct layer *layers[BUILD_MAX_LAYERS];
    size_t id_size;
    uint8_t id[];
};

/* Accepts NULL. */
void layer_destroy(struct layer *layer);
