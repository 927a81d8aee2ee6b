/* Copies a log, with source frames under the stack frames that it knows. See docs/filter.md. */
#pragma once

#include "tools/filter/options.h"

struct filter;

/* `options` must outlive it. NULL when memory runs out. */
struct filter *filter_create(const struct filter_options *options);
void filter_destroy(struct filter *filter);

/* All of `text` has been written when this returns, except the end of a stack that later frames may
 * still bear on. The output does not depend on where the log is cut into pieces. */
void filter_feed(struct filter *filter, struct bytes text);

/* Whether such an end is left, and the way to write it when the log pauses. */
bool filter_is_holding(const struct filter *filter);
void filter_release(struct filter *filter);

/* Say when the log was last written, in nanoseconds since 1970, or 0 if that is not known. */
void filter_date_log(struct filter *filter, int64_t written);

/* Note what the programs that write to `descriptor` have mapped, if that is a pipe. */
void filter_watch_writers(struct filter *filter, int descriptor);

/* Handle a last line that has no line break, and forget the log's modules. What is added to such a
 * line ends with a break only if `more_follows`. Gives whether the log had any frame that was
 * recognised. */
bool filter_end_log(struct filter *filter, bool more_follows);

/* Append a sentence for each module that was missing, ambiguous or of another build. */
bool filter_summary(const struct filter *filter, strings *ret);
