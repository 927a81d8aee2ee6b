#include "tools/report/runs.h"

#include "schema/traces/trace_tables.h"

static int compare_steps(const void *left, const void *right)
{
    const struct run_step *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->runs, b->runs);
}

/* Turn the changes at the ranges' ends into running sums. */
static bool sum_steps(run_steps *steps, struct error *error)
{
    vec_sort(steps, compare_steps);
    int64_t runs = 0;
    size_t kept = 0;
    for (size_t i = 0; i < steps->count; i++) {
        struct run_step step = steps->items[i];
        if (__builtin_add_overflow(runs, step.runs, &runs))
            return fail(error, FAULT_CORRUPT, "the hits of the ranges overflow");
        kept -= kept && steps->items[kept - 1].address == step.address;
        steps->items[kept++] = (struct run_step){step.address, runs};
    }
    steps->count = kept;
    return true;
}

bool runs_read(sqlite3_stmt *query, run_steps *steps, struct error *error)
{
    int status;
    while ((status = sqlite3_step(query)) == SQLITE_ROW) {
        uint64_t start = (uint64_t)sqlite3_column_int64(query, 0);
        uint64_t end = (uint64_t)sqlite3_column_int64(query, 1);
        int64_t hits = sqlite3_column_int64(query, 2);
        if (hits < 0 || end <= start)
            return fail(error, FAULT_CORRUPT, "a range is backwards or has negative hits");
        if (!vec_push(steps, (struct run_step){start, hits}) ||
            !vec_push(steps, (struct run_step){end, -hits}))
            return fail_nomem(error);
    }
    return status == SQLITE_DONE ? sum_steps(steps, error)
                                 : trace_db_failed(sqlite3_db_handle(query), error);
}

int64_t runs_most(const run_steps *steps, uint64_t start, uint64_t end)
{
    size_t i = vec_count_up_to(steps, start);
    int64_t most = i ? steps->items[i - 1].runs : 0;
    for (; i < steps->count && steps->items[i].address < end; i++)
        most = MAX(most, steps->items[i].runs);
    return most;
}
