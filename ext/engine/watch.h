/* Whether archives may have changed, for a caller that is asked too often to search them anew each
 * time. It costs a stat() or two for each search path. */
#pragma once

#include "ext/engine/archive_set.h"

/* Starts zeroed. */
struct watch {
    uint64_t stamp;    /* of all the paths, or 0 if the next change might leave it the same */
    int64_t looked_at; /* in microseconds */
};

/* True whenever there has been a change since the last call, and sometimes when there has not. */
bool watch_sees_change(struct watch *watch, const struct archive_set *archives);

/* Time stamps are coarse: another change could yet get one that is recent. */
bool stamp_is_reliable(const struct stat *status);
