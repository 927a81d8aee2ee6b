/* What an archive's small tables say about one build.
 *
 * A build is a few layers. Each is what one ingest could learn, as blocks that stand alone, so a
 * stripped binary and its debug file need not arrive together, and neither is re-encoded.
 * The richest layer that knows an address answers for it. */
#pragma once

#include "schema/base/build_id.h"

enum { BUILD_MAX_LAYERS = 8, BUILD_MAX_LAYOUTS = 4096, ARCH_MAX_SIZE = 32 };

/* What a layer was made from. A higher value is richer than all lower ones together. Bits that a
 * later release adds are kept, and must be covered, but rank below all of these. */
enum contents {
    CONTENTS_DEBUG_FRAME = 1 << 0,
    CONTENTS_EH_FRAME = 1 << 1,     /* or the rules of Go's table */
    CONTENTS_RELOCATABLE = 1 << 2,  /* the sections' addresses are our own */
    CONTENTS_KALLSYMS = 1 << 3,     /* the kernel's own list of its symbols, and nothing else */
    CONTENTS_SEGMENTS = 1 << 4,     /* file offsets that can be trusted */
    CONTENTS_LAYOUTS = 1 << 5,      /* the segments of other copies of the binary, and no more */
    CONTENTS_IMAGE = 1 << 8,        /* the loaded bytes: .dynsym */
    CONTENTS_SECTIONS = 1 << 10,    /* those bytes with their section headers: the PLT */
    CONTENTS_MINI_SYMTAB = 1 << 12, /* MiniDebugInfo, or better */
    CONTENTS_SYMTAB = 1 << 16,
    CONTENTS_GO_TABLE = 1 << 20,   /* .gopclntab */
    CONTENTS_INLINES = 1 << 22,    /* DWARF that describes inlined calls */
    CONTENTS_LINE_TABLE = 1 << 23, /* DWARF that has its .debug_line */
    CONTENTS_DWARF = 1 << 24,
    CONTENTS_LINES = CONTENTS_GO_TABLE | CONTENTS_DWARF,
    CONTENTS_UNWIND = CONTENTS_DEBUG_FRAME | CONTENTS_EH_FRAME,
    CONTENTS_RANKED = CONTENTS_UNWIND | CONTENTS_RELOCATABLE | CONTENTS_SEGMENTS | CONTENTS_IMAGE |
                      CONTENTS_SECTIONS | CONTENTS_MINI_SYMTAB | CONTENTS_SYMTAB | CONTENTS_LINES |
                      CONTENTS_INLINES | CONTENTS_LINE_TABLE,
};

struct layer_record {
    int64_t contents;
    int64_t symbols;  /* entries in .symtab, which tells a partly stripped file from a whole one */
    int64_t missing;  /* companion files and units that could not be read */
    int64_t ingester; /* the version of the code that wrote it */
    int64_t first_block, blocks; /* rows of symlite_blocks, the directory first */
    int64_t bytes;               /* of its blocks, when none is shared */
    int64_t digest;              /* hash64 of the stored directory, and so of the whole layer */
};

struct build_record {
    struct build_id id;
    struct build_id go_id; /* empty if it has none */
    char arch[ARCH_MAX_SIZE];
    int64_t added; /* seconds since 1970 */
    size_t layer_count;
    struct layer_record layers[BUILD_MAX_LAYERS]; /* richest first */
    int64_t written; /* not stored: the bytes that store_layer() has added to the archive for it */
};

uint64_t record_checksum(const struct build_record *record);

/* The layers as one: all their contents and bytes, and the best of their counts. */
struct layer_record record_total(const struct build_record *record);

/* Positive if `a` is richer than `b`, negative if poorer. */
int layer_compare(const struct layer_record *a, const struct layer_record *b);

/* Whether `a` has everything that `b` has. */
bool layer_covers(const struct layer_record *a, const struct layer_record *b);

/* Whether to store `layer`: it adds something, or it can stand in for a stored layer that an older
 * ingester wrote or, with `force`, for any. */
bool record_wants(const struct build_record *record, const struct layer_record *layer, bool force);
