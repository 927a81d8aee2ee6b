/* When something in a recording happened, on this machine's calendar. Times are nanoseconds since
 * 1970. */
#pragma once

#include <time.h>

#include "ingest/inputs/clues.h"
#include "schema/base/path.h"
#include "schema/base/vec.h"

int64_t calendar_time(void);
int64_t boot_time(void);

/* The time, if the recording was made since this machine started; one that was made before gives a
 * later time than the true one. 0 if the clock cannot be read, or has not yet come so far. */
int64_t time_in_this_boot(const struct recorder *recorder, uint64_t time);

/* The earliest time that is known not to be before `time`, which may be 0 for the recording's
 * start. It is 0 if nothing tells. */
int64_t latest_possible_time(const struct recorder *recorder, uint64_t time);

/* Seconds on a clock that only goes forward. */
double seconds_now(void);
