/* What stands behind a `struct trace`. No reader looks inside. */
#pragma once

#include "ingest/traces/options.h"
#include "ingest/traces/repeats.h"
#include "ingest/traces/sample.h"
#include "schema/base/intern.h"

/* Within a recording everything is numbered from 1; a row's id is that plus the table's base. */
enum trace_table {
    TABLE_EVENTS,
    TABLE_THREADS,
    TABLE_MODULES,
    TABLE_MAPPINGS,
    TABLE_LOCATIONS,
    TABLE_STACKS,
    TABLE_LABELS,
    TABLE_SAMPLES,
    TABLE_RANGES,
    TRACE_TABLES
};

struct module {
    struct module_clues clues; /* it owns the path */
    named_offsets names;
    struct build_choice choice;
    char hex[BUILD_ID_HEX_SIZE]; /* of the choice */
    bool is_anonymous, is_matched;
};

/* What a sample repeats of its leaf. */
struct leaf {
    uint64_t address;
    uint32_t module;
    bool has_address;
};

/* Samples of one stack, or runs of one range, added up. */
struct total {
    uint64_t start, end; /* for a stack: its number, and that of its total before */
    uint32_t event, module;
    int64_t hits, weight;
};

enum { BULK_ROWS = 32 };

struct stack {
    uint32_t caller, location;
    uint32_t total; /* the number of its latest, or 0 */
};

struct trace {
    sqlite3 *db;
    const struct import_options *options;
    const char *name; /* for messages */
    int64_t recording;
    struct recorder recorder;
    sqlite3_stmt *inserts[TRACE_TABLES];
    sqlite3_stmt *bulk_inserts[TRACE_TABLES]; /* of BULK_ROWS; NULL until one is needed */
    int64_t bases[TRACE_TABLES];
    struct intern keys[TRACE_TABLES];

    VEC(bool) weighted; /* by event */
    VEC(struct module) modules;
    proven_modules proven;   /* by an earlier import of this recording */
    VEC(struct leaf) leaves; /* by location */
    VEC(struct stack) stacks;
    hash_index stack_index;
    struct trace_sample waiting[BULK_ROWS];
    size_t waiting_count;
    int64_t sample_count;
    VEC(struct total) stack_totals, range_totals;
    int64_t hits, weight; /* of all events, so that no sum of them can overflow */

    uint64_t lost;
    unsigned warnings;
    bool is_cut, db_failed, follows_frame_pointers;
};
