/* From what the user names to a profile: the report's own, or the base of --diff. */
#pragma once

#include "tools/cli/report_choice.h"
#include "tools/cli/report_options.h"

/* `like` is the event to prefer if the options name none, or NULL. Clear the input even after a
 * failure. */
bool report_input_load(struct recordings *recordings, const struct report_options *options,
                       struct report_source source, const char *like, struct report_input *ret,
                       struct error *error);

void report_input_clear(struct report_input *input);
