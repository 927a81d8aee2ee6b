/* The base of the functions that list a build in address order. It narrows the addresses by
 * arguments and hints, goes through what is left a block at a time, and holds what the
 * current rows need. */
#pragma once

#include "ext/query/code_rows.h"
#include "ext/sql/table.h"

struct listing;

struct listing_type {
    enum block_kind kind; /* whose blocks make the batches */
    bool whole_blocks;    /* a batch is never less than that */
    /* Optional. Narrow by what the build's indexes say; called once it is known to exist. */
    bool (*plan)(struct listing *listing, const struct build *build, struct error *error);
    /* Replace the rows by those of `window`, and set row_count. */
    bool (*fill)(struct listing *listing, const struct build *build, struct interval window,
                 struct error *error);
};

typedef VEC(struct interval) intervals;

/* The numbers that a filter lets through in each layer, sorted. */
struct filter {
    bool active;
    numbers of[BUILD_MAX_LAYERS];
};

/* A function's own cursor begins with this. */
struct listing {
    struct cursor base;
    const struct listing_type *type;
    intervals todo; /* sorted and apart */
    size_t next;
    bool planned;
    int64_t digests[BUILD_MAX_LAYERS]; /* of the layers for which the filters were made */
    struct filter functions, files;
    VEC(struct item *) held;
};

/* Begin with all addresses, or with none if any input is NULL. */
bool listing_start(struct listing *listing, const struct listing_type *type, struct error *error);

/* Keep only the addresses that are in `allowed`, which is sorted here. */
bool listing_narrow(struct listing *listing, struct interval *allowed, size_t count,
                    struct error *error);

/* Narrow by the hints on the columns at which a row starts and ends; -1 for no such column. */
bool listing_narrow_by_hints(struct listing *listing, int start_column, int end_column,
                             struct error *error);

/* The text of the first of these inputs that has some, or NULL. */
const char *listing_text(const struct listing *listing, int first, int count, int *ret_input);

enum { NO_INPUT = -1 };

/* For plan(): set the filter of functions, if an input allows it. `argument` is the input that
 * takes any spelling, or NO_INPUT. `hints` is that for the linkage name, and the next is that for
 * the demangled one. */
bool listing_find_functions(struct listing *listing, const struct build *build, int argument,
                            int hints, struct error *error);

/* For plan(): set the filter of files. */
bool listing_find_files(struct listing *listing, const struct build *build, int op,
                        const char *pattern, struct error *error);

/* For plan(): narrow to the code blocks that the filters' functions and files are in. */
bool listing_narrow_to_code(struct listing *listing, const struct build *build,
                            struct error *error);

static inline bool filter_passes(const struct filter *filter, size_t rank, uint32_t number)
{
    return !filter->active || numbers_hold(&filter->of[rank], number);
}

/* For fill(): keep an entry until the next rows, and give it. NULL on failure, as `entry` may be.
 */
struct entry *listing_hold(struct listing *listing, struct entry *entry, struct error *error);

/* The same for a file, which is NULL for 0. */
bool listing_hold_file(struct listing *listing, struct view view, uint32_t file, struct text **ret,
                       struct error *error);

void result_function(struct listing *listing, sqlite3_context *context, struct entry *entry);

/* A table_type's more(), and part of its clear(). */
bool listing_more(struct cursor *cursor, struct error *error);
void listing_clear(struct listing *listing);
