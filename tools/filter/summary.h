/* Counts the frames that got nothing, by module and cause, for the summary at the end. */
#pragma once

#include "tools/builds/advice.h"
#include "tools/filter/log_frame.h"

struct tally_entry {
    uint64_t frames;
    char *function; /* if it has namesakes; else NULL */
    enum doubt doubt;
    enum module_kind kind;
    char *path;
    struct build_id id;
    char release[MACHINE_TEXT_SIZE];
};

/* Zero it. */
struct tally {
    struct intern keys;
    VEC(struct tally_entry) entries; /* for each of those */
    uint64_t unlisted;               /* frames beyond the bound on entries */
};

/* Count a frame whose build is missing, or if it has no id, in doubt. */
void tally_frame(struct tally *tally, const struct module_clues *clues, enum doubt doubt);

/* Count a frame whose function cannot be told from others of its name. */
void tally_namesakes(struct tally *tally, const struct sighting *frame);

bool tally_summary(const struct tally *tally, struct finder *finder, strings *ret);
void tally_clear(struct tally *tally);
