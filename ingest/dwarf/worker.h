/* One thread's state while it reads units, and the steps that a unit goes through:
 *
 *   scopes_read()   DIEs -> functions, their inlined calls and the ranges of each
 *   unit_flatten()  those and the line table -> pieces and loose lines in the thread's fragment
 *
 * A step that fails sets `error`. Unless that is FAULT_NOMEM, it costs only the unit. */
#pragma once

#include "ingest/dwarf/die_reader.h"
#include "ingest/dwarf/line_program.h"
#include "ingest/dwarf/ranges.h"
#include "ingest/dwarf/split.h"
#include "ingest/model/model.h"

enum { DIE_MAX_DEPTH = 1 << 16, ORIGIN_CACHE_SIZE = 1 << 14 };

/* A function as the model knows it. */
struct identity {
    uint32_t function, decl_file, decl_line;
};

/* A function with code, or a call that was inlined. */
struct scope {
    struct die die;  /* where the search for its name starts */
    uint32_t parent; /* a function is its own */
    uint32_t depth;
    struct site call_site;    /* its file is still the line table's number */
    struct identity identity; /* all 0 until it is needed */
    uint32_t call;            /* in the fragment; 0 until it is needed */
};

/* A function's ranges come first, then those of all that was inlined into it. */
struct root {
    uint32_t scope;
    uint32_t first_range, own_count, count;
};

/* A DIE whose children are being read. */
struct level {
    uint32_t scope; /* the nearest one; NO_SCOPE if there is none, or it has no code */
    bool in_function, is_root;
};

#define NO_SCOPE UINT32_MAX

struct unit {
    struct unit_header header; /* of the split unit, where there is one */
    uint64_t number;           /* in the file's order */
    struct die die;
    struct address_context addresses;
    struct line_header *lines; /* NULL if it has none */
    uint64_t language;
    uint64_t budget; /* of steps whose number the unit's size does not bound */
};

static inline bool is_assembly(const struct unit *unit)
{
    return unit->language == DW_LANG_Mips_Assembler || unit->language == 0x31; /* DWARF 6's */
}

struct file_table {
    const uint8_t *start;       /* with the compilation directory, what tells tables apart */
    struct line_header *header; /* NULL if it is damaged */
    const char *directory;
};

struct cached_origin {
    const void *die;
    uint32_t unit;
    struct identity identity;
};

struct worker {
    struct model *model;
    struct fragment *fragment;
    struct error error;
    struct handle main, shared;
    struct split_unit split;

    struct unit unit;
    struct die_reader die_reader;
    struct line_table lines;
    VEC(struct level) levels;
    VEC(struct scope) scopes;
    VEC(struct root) roots, open_roots;
    spans ranges, open_ranges; /* owners are scopes */
    spans parts, painted;
    hash_index part_index;

    VEC(struct file_table) file_tables;
    hash_index file_table_index;
    const struct die_unit *last_unit; /* and its table */
    struct line_header *last_table;
    struct buffer path;
    struct cached_origin *origins; /* ORIGIN_CACHE_SIZE of them, by the DIE's address */
} __attribute__((aligned(64)));

/* Fail for want of memory or of budget, or else because `what` is damaged. */
static inline bool worker_fail(struct worker *worker, enum fault fault, const char *what)
{
    if (fault == FAULT_NOMEM)
        return fail_nomem(&worker->error);
    if (fault == FAULT_INVALID)
        return fail(&worker->error, fault, "%s is beyond the limit for a unit of its size", what);
    return fail(&worker->error, FAULT_CORRUPT, "%s is damaged", what);
}

/* `what` is the DIE, for the message. */
static inline bool worker_attributes(struct worker *worker, struct die die, const char *what,
                                     struct attributes *ret)
{
    enum fault fault = die_reader_attributes(&worker->die_reader, die, ret);
    return !fault || worker_fail(worker, fault, what);
}

bool scopes_read(struct worker *worker);
/* For the entry that the die_reader has just read, which has a location. */
bool variable_read(struct worker *worker, const struct entry *entry);
bool unit_flatten(struct worker *worker);
