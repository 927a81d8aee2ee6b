#include "schema/archive/lock_wait.h"

#include <stddef.h>
#include <time.h>

/* SQLite's own handler backs off to 100 ms, at which a reader can starve behind busy writers. */
enum { RETRY_MS = 2 };

int64_t monotonic_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* sqlite3_is_interrupted() came in 3.41. But while an interrupted statement runs, no other can be
 * prepared. */
static bool is_interrupted(sqlite3 *host)
{
    sqlite3_stmt *probe = NULL;
    int code = sqlite3_prepare_v2(host, "SELECT 1", -1, &probe, NULL);
    sqlite3_finalize(probe);
    return code == SQLITE_INTERRUPT;
}

bool lock_wait_sleep(struct lock_wait *lock_wait, int tries, int limit_ms)
{
    lock_wait->was_interrupted = lock_wait->host && is_interrupted(lock_wait->host);
    if (lock_wait->was_interrupted)
        return false;
    int64_t now = monotonic_microseconds() / 1000;
    if (!tries)
        lock_wait->began_ms = now;
    /* The clock counts too, since each try may have waited in the host's own busy handler. */
    if (now < lock_wait->spent_until_ms || now - lock_wait->began_ms >= limit_ms ||
        tries >= limit_ms / RETRY_MS) {
        lock_wait->spent_until_ms = now + limit_ms;
        return false;
    }
    sqlite3_sleep(RETRY_MS);
    return true;
}
