/* Counts the frames that got nothing, by module and cause, for the summary at the end. */
#pragma once

#include "schema/catalog.h"
#include "schema/intern.h"
#include "tools/filter/sighting.h"

/* Zero it. */
struct tally {
    struct intern sentences;
    VEC(uint64_t) frames; /* for each of those */
    uint64_t unlisted;    /* frames beyond the bound on sentences */
};

/* Count a frame for which no build fits, or several do, or the one that does contradicts it. */
void tally_frame(struct tally *tally, const struct sighting *frame,
                 const struct build_id *candidates, size_t count);

/* Count a frame whose function cannot be told from others of its name. */
void tally_namesakes(struct tally *tally, const struct sighting *frame);

bool tally_summary(const struct tally *tally, strings *ret);
void tally_clear(struct tally *tally);
