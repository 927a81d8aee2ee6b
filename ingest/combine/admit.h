/* The one way by which ingest and merge put layers into an archive: another program with the same
 * id is refused, a later edit replaces an earlier one, and otherwise the best of both is kept. */
#pragma once

#include "ingest/combine/arrival.h"
#include "schema/archive/copy.h"

enum admission_outcome {
    ADMIT_ADDED,
    ADMIT_IMPROVED,
    ADMIT_KNOWN,
    ADMIT_UNREAD, /* nothing was written: the binary must be read, and come again with its blocks */
};

struct admission {
    enum admission_outcome outcome;
    struct build_record record; /* as it now stands */
    struct error notice;        /* what the user should hear of; the message may be empty */
};

/* Add `count` layers of one build, inside a write; the caller records paths, labels and time.
 * FAULT_AMBIGUOUS means that the archive has a different program under the id, and that nothing was
 * written; with `force`, that one is removed instead. Messages do not name the newcomer. */
bool admit(struct archive *archive, const struct arrival *arrivals, size_t count, bool force,
           struct admission *ret, struct error *error);

/* The same for another archive's build, which must have a layer, with its paths, labels and time.
 */
bool admit_copy(struct archive *archive, const struct build_copy *build, bool force,
                struct admission *ret, struct error *error);
