/* The tables of a Perfetto export that its samples refer to, in memory. */
#pragma once

#include "ingest/traces/kernel.h"
#include "ingest/traces/perfetto/database.h"
#include "schema/base/arena.h"
#include "schema/base/rows_by_id.h"

/* What a NULL id is read as. */
#define NO_ID UINT64_MAX

struct mapping {
    uint64_t id, elf_offset, load_bias, start, end;
    uint32_t module;
    bool is_kernel, has_addresses, is_located;
    struct kernel_place place;
    struct kernel_anchor anchor;
    enum position_kind kind; /* once located, of rel_pc + shift */
    uint64_t shift;
};

struct frame {
    uint64_t id, mapping, rel_pc;
    const char *name;
};

struct callsite {
    uint64_t id, parent, frame;
    uint32_t stack; /* 0 until it is stored */
    bool is_pending;
};

/* A thread, a process or a session. */
struct task {
    uint64_t id, owner;
    int64_t number;
    const char *name;
    uint32_t stored;
};
typedef VEC(struct task) task_list;

struct pending {
    struct callsite *callsite;
    const struct frame *frame;
    struct mapping *mapping;
};

struct importer {
    struct trace *trace;
    struct perfetto_db export;
    bool has_samples;
    VEC(struct mapping) mappings;
    VEC(struct frame) frames;
    VEC(struct callsite) callsites;
    struct callsite lost_callsite; /* stands for any that was cut off */
    task_list threads, processes, sessions, *loading;
    VEC(struct pending) pending;
    struct arena names;
};

static inline int64_t number_at(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? TRACE_NONE
                                                           : sqlite3_column_int64(row, column);
}

static inline uint64_t id_at(sqlite3_stmt *row, int column)
{
    return (uint64_t)number_at(row, column);
}

/* For tables that an export can do without. */
bool perfetto_each_if_there(struct importer *importer, const char *sql, row_visitor *visit,
                            struct error *error);

bool perfetto_load_tables(struct importer *importer, struct error *error);
