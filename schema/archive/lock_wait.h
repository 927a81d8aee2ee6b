/* Waiting for another connection's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "schema/base/sqlite.h"

/* What the waits of one job have in common. Zeroed, it is fresh. */
struct lock_wait {
    sqlite3 *host; /* NULL, or a connection whose sqlite3_interrupt() ends a wait */
    int64_t began_ms;
    /* Until then a lock is not waited for, so a job that goes on after a failure pays for only one
     * wait. Each refusal puts it off. */
    int64_t spent_until_ms;
    bool was_interrupted; /* that is why the last wait ended */
};

/* A lock was refused, for the first time if `tries` is 0. Pause, and say whether to try again. */
bool lock_wait_sleep(struct lock_wait *lock_wait, int tries, int limit_ms);

/* A new job begins. */
static inline void lock_wait_renew(struct lock_wait *lock_wait)
{
    lock_wait->spent_until_ms = 0;
}

int64_t monotonic_microseconds(void);
