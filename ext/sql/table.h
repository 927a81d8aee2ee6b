/* The base of every table-valued function. It plans queries, keeps the arguments and reports
 * errors, so that a function states only its columns and its rows. */
#pragma once

#include "ext/sql/values.h"

enum { TABLE_MAX_INPUTS = 14 };

/* An argument, or a hint. */
struct input {
    struct value value; /* of type 0 if the query gives none; text is NUL-terminated */
    struct buffer copy;
    bool changed; /* since the cursor's last start */
};

/* A function's own cursor begins with this; the rest starts zeroed. */
struct cursor {
    sqlite3_vtab_cursor base;
    const struct table_type *type;
    struct engine *engine;
    struct input inputs[TABLE_MAX_INPUTS]; /* the arguments, then the hints */
    sqlite3_value **raw_inputs;            /* during start() only */
    uint32_t columns_used;                 /* a bit for each column that may be read */
    size_t row, row_count;
    struct build_key key;
    bool has_key;
};

/* A WHERE term on a visible column that narrows the search. SQLite tests each row again.
 * _GE stands for > too, and _LE for <. */
struct hint {
    int column, op;
};

struct table_type {
    const char *name;
    const char *usage; /* how to call it */
    /* CREATE TABLE: the columns, then the arguments as BLOB HIDDEN. With HIDDEN alone they have
     * numeric affinity, and IN turns text that is all digits into a number. */
    const char *declaration;
    int column_count, argument_count, required_count;
    const struct hint *hints;
    int hint_count;
    int64_t typical_rows; /* with the required arguments alone */
    size_t cursor_size;

    /* Find the rows for the inputs and set row_count, which is 0 on entry. */
    bool (*start)(struct cursor *cursor, struct error *error);
    /* Optional: the rows have run out; replace them with the next ones, or leave row_count 0. */
    bool (*more)(struct cursor *cursor, struct error *error);
    /* Give a column of the current row. NULL needs no call. */
    void (*column)(struct cursor *cursor, sqlite3_context *context, int column);
    /* Optional: give the first argument's hidden column, if that was a pointer, which reads as
     * NULL. */
    void (*pointer)(struct cursor *cursor, sqlite3_context *context);
    /* What tells the current row from all others with the same arguments, whatever the hints.
     * Without hints and more(), `row` does that, and this may be NULL. */
    uint64_t (*identity)(const struct cursor *cursor);
    void (*clear)(struct cursor *cursor);
};

/* The first argument as a build id, or NULL. It must not be SQL's NULL. */
const struct build_key *cursor_key(struct cursor *cursor, struct error *error);

/* Gives a SQLite result code. */
int table_register(struct engine *engine, const struct table_type *type);
