/* How often each byte of a build ran, from executed ranges that may overlap. */
#pragma once

#include "schema/base/error.h"
#include "schema/base/sqlite.h"
#include "schema/base/vec.h"

/* Each byte from here to the next step ran so often. */
struct run_step {
    uint64_t address;
    int64_t runs;
};
typedef VEC(struct run_step) run_steps;

/* Fill empty `steps` from rows of start, end and hits. The caller frees them, even on failure. */
bool runs_read(sqlite3_stmt *query, run_steps *steps, struct error *error);

/* Of the busiest byte in [start, end). */
int64_t runs_most(const run_steps *steps, uint64_t start, uint64_t end);

static inline int64_t runs_at(const run_steps *steps, uint64_t address)
{
    return runs_most(steps, address, address);
}
