/* The stacks of a process's threads, taken before any is shown. */
#pragma once

#include "schema/base/error.h"
#include "schema/base/vec.h"
#include "tools/live/symlite_live.h"

struct thread_stack {
    struct symlite_thread thread;
    struct symlite_backtrace *backtrace; /* NULL if it could not be had, */
    char *problem;                       /* and why */
    bool has_exited;
    bool is_repeat;    /* of an earlier thread's, after thread_stacks_group() */
    size_t next_equal; /* the index of the next such thread, or 0 */
};

typedef VEC(struct thread_stack) thread_stacks;

/* Of all threads, or with a `tid` of that one. Clear *ret even after a failure. */
bool thread_stacks_take(struct symlite_process *process, pid_t tid, thread_stacks *ret,
                        struct error *error);

/* Link the threads that have the same frames. A thread with a signal stands alone. */
void thread_stacks_group(thread_stacks *stacks);

void thread_stacks_clear(thread_stacks *stacks);
