/* A binary's code as its readers find it, before overlaps are settled and anything is numbered.
 * Each thread fills a fragment of its own; functions and files are ids from the shared sets. */
#pragma once

#include "ingest/dwarf/placement.h"
#include "ingest/elf/symbols.h"
#include "ingest/job.h"
#include "ingest/model/names.h"
#include "ingest/unwind/reader.h"
#include "schema/blocks/function_block.h"

/* A line and column in a function's source. Its callee is an id, or NO_CALLEE. */
struct owned_site {
    uint32_t function;
    struct site site;
};

/* An inlined call. Calls are numbered from 1, and 0 is the function itself. */
struct call {
    uint32_t parent, site;
};

/* From here to the next row or the piece's end, the code is at `site`, inside `call`. */
struct row {
    uint64_t address;
    uint32_t call, site;
};

/* Where pieces overlap, the later of these wins. */
enum piece_rank {
    PIECE_NAMELESS,
    PIECE_SYMBOL,
    PIECE_GO_TABLE,
    PIECE_DWARF,
    PIECE_DWARF_CONFIRMED, /* a symbol has the same start and size */
};

/* A contiguous part of one function. Its first row is at its start. */
struct piece {
    uint64_t start, end;
    uint64_t entry; /* from where function offsets count */
    uint64_t order; /* the lowest wins among equals; it must not depend on timing */
    uint32_t function;
    uint32_t first_row, row_count;
    uint32_t misfit; /* how badly its lines fit it, where that is measured */
    uint16_t fragment;
    uint8_t rank;
};

/* A line row that no function of its unit covers. A symbol may yet name it. */
struct loose_line {
    uint64_t start, end;
    uint64_t order; /* of its sequence */
    struct site site;
    bool from_assembler; /* it holds past the start of another symbol */
};

/* Where the variable of a symbol was declared. */
struct declaration {
    uint64_t order; /* the lowest wins */
    uint32_t symbol, file, line;
};

struct recent_site {
    struct owned_site site;
    uint32_t number;
};

struct fragment {
    VEC(struct owned_site) sites; /* one may be there several times */
    struct recent_site *recent;   /* by hash */
    struct owned_site last_site;  /* of the last row */
    VEC(struct call) calls;
    VEC(struct row) rows;
    VEC(struct piece) pieces;
    VEC(struct loose_line) loose_lines;
    VEC(struct declaration) declarations;
} __attribute__((aligned(64)));

struct model {
    struct job *job;
    struct names functions, files;
    struct symbol_table symbols;
    struct fragment *fragments; /* one for each of the job's threads */
    bool is_relocatable;        /* so nothing was discarded, and 0 is an address like any other */
    bool
        is_rewritten; /* by BOLT, which keeps the DIEs of all that it folds, but one set of lines */
    struct placement placement;
    spans code;          /* the executable sections, painted */
    keyed_blocks unwind; /* finished, since they share nothing with the rest */
    pthread_mutex_t missing_lock;
    VEC(uint64_t) missing_parts;
};

struct model *model_create(struct job *job);
void model_destroy(struct model *model);

enum { MISSING_DWZ_FILE = 0 };

/* Count a companion that could not be read: a split unit, by its id, or the dwz file. Any thread
 * may call it. */
void model_note_missing(struct model *model, uint64_t part);

/* The id of a source path, rewritten as the options ask. 0 when memory runs out. */
uint32_t model_add_file(struct model *model, struct bytes path);

/* These fail only when memory runs out. */
bool fragment_add_site(struct fragment *fragment, uint32_t function, struct site site,
                       uint32_t *ret);
bool fragment_add_call(struct fragment *fragment, uint32_t parent, uint32_t site, uint32_t *ret);

/* Start a piece, whose row fields are set here, and then add its rows in order. */
bool fragment_add_piece(struct fragment *fragment, struct piece piece);
bool fragment_add_row(struct fragment *fragment, uint64_t address, uint32_t call, uint32_t function,
                      struct site site);

/* Free the sites, once they have been copied. No more may be added. */
void fragment_drop_sites(struct fragment *fragment);
