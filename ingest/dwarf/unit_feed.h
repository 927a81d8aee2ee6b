/* Hands out the units of a .debug_info while it is still being read or inflated. The threads that
 * ask take turns at that, and stay a few megabytes ahead. Unless units may refer to each other, the
 * memory of those that are finished is given back. */
#pragma once

#include "ingest/dwarf/sections.h"
#include "ingest/dwarf/units.h"

struct unit_feed;

/* All sections but .debug_info must be loaded. If that is too, the feed only lists its units. */
bool unit_feed_open(struct job *job, const struct debug_sections *sections, struct unit_feed **ret,
                    struct error *error);
void unit_feed_close(struct unit_feed *feed);

/* The sections. Of .debug_info, only a unit that the feed has given may be read. */
const struct debug_bytes *unit_feed_bytes(const struct unit_feed *feed);

/* Whether no abbreviation lets a unit refer to another. Then each lasts only until it is finished,
 * and else as long as the feed. */
bool unit_feed_forgets(const struct unit_feed *feed);

/* The next unit that may describe code, and its number among all units. Each of the job's threads
 * has one at a time, so this finishes its last. False at the end, and after a failure. */
bool unit_feed_take(struct unit_feed *feed, unsigned thread, struct unit_header *ret,
                    size_t *ret_number);

/* The header of any unit, which is waited for. False if there is no such unit, or after a failure.
 */
bool unit_feed_header(struct unit_feed *feed, size_t number, struct unit_header *ret);

/* Make the feed fail, unless it has already. */
void unit_feed_stop(struct unit_feed *feed, const struct error *cause);

/* Fail with the cause, if the feed has. Only while no thread uses it. */
bool unit_feed_check(const struct unit_feed *feed, struct error *error);
