/* Runs a line program, keeping its sequences apart. libdw sorts the rows of all of them together,
 * so that those of discarded code land among the live ones. */
#pragma once

#include "ingest/dwarf/line_header.h"
#include "ingest/dwarf/placement.h"
#include "ingest/spans.h"

/* The last row at an address: the others own no bytes. */
struct line_row {
    uint64_t address;
    uint32_t file, line, column, discriminator;
};

struct sequence {
    uint64_t start, end;
    uint64_t reach; /* the highest end of this and all before it */
    uint32_t first_row, row_count;
    bool is_doubtful; /* it starts where a linker leaves discarded code, or goes on from there */
};

/* A zeroed one is ready. It reuses its memory from unit to unit. */
struct line_table {
    VEC(struct line_row) rows;
    VEC(struct sequence) sequences; /* those that start in code, by start */
    /* A linker leaves discarded code at a tombstone, or at its offset from there. This is how far
     * doubtful sequences reach; anything below may be such code. */
    uint64_t doubt_limit;
};

void line_table_reset(struct line_table *table);
void line_table_clear(struct line_table *table);

/* Add a program's sequences to an empty table. `code` is painted. */
enum fault line_table_run(struct line_table *table, struct line_header *header, const spans *code,
                          struct placement placement);

static inline const struct line_row *sequence_rows(const struct line_table *table,
                                                   const struct sequence *sequence)
{
    return table->rows.items + sequence->first_row;
}

/* The index, within the sequence, of the row that holds an address which it covers. */
static inline size_t sequence_find(const struct line_table *table, const struct sequence *sequence,
                                   uint64_t address)
{
    return count_up_to(sequence_rows(table, sequence), sequence->row_count, sizeof(struct line_row),
                       address) -
           1;
}
