/* Whether archives may have changed. SQLite does not say when a statement starts, so this is asked
 * by every new cursor and every scalar call, which may be once a row: it must mostly be free. */
#pragma once

#include "ext/engine/archive_set.h"

/* Starts zeroed. Times are in microseconds. */
struct watch {
    uint64_t host_stamp, file_stamp;
    bool is_recent; /* a file was, so its next change might leave the stamp the same */
    int64_t busy_at, looked_at, changed_at;
    /* Where no stamp can show a change, assume one only once a second, and not after each pause. */
    bool is_lazy;
};

/* True if there has been a change since the last call, and sometimes when there has not. A caller
 * that never pauses learns of other connections' changes a little later: see watch.c. */
bool watch_sees_change(struct watch *watch, const struct archive_set *archives);

/* The time since the last call was spent on reading archives, and was no pause. */
static inline void watch_note_work(struct watch *watch)
{
    watch->busy_at = monotonic_microseconds();
}
