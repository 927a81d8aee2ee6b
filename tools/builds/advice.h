/* What to tell the user of a module whose build nothing has shown. */
#pragma once

#include "tools/builds/candidates.h"

/* From the least telling to the most. */
enum doubt { DOUBT_NO_EVIDENCE, DOUBT_AMBIGUOUS, DOUBT_CONTRADICTED };

/* Its candidates, newest first. */
bool advice_candidates(struct finder *finder, const struct module_clues *clues, candidate_list *ret,
                       struct error *error);

/* Write a sentence, and under it a line for each candidate: the flag that takes it, its date and
 * its labels. `detail` follows the module's path, and `verb` says what to do with a flag. */
void advice_put(struct finder *finder, const struct module_clues *clues, enum doubt doubt,
                const char *detail, const char *verb, struct buffer *out);
