/* One progress bar on standard error, if that is a terminal and the work lasts. Any thread may call
 * these. */
#pragma once

#include "schema/base/bytes.h"
#include "tools/builds/clock.h"

/* With a `total` of 0, there is only the label. Cheap enough to call at every step. */
void progress_show(const char *label, const char *stage, uint64_t done, uint64_t total);

/* Wipe the bar, and write `text`, which may be empty, where it was. */
void progress_interrupt(struct bytes text);
