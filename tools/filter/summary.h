/* Counts the frames that got nothing, by module and cause, for the summary at the end. */
#pragma once

#include "tools/builds/advice.h"
#include "tools/filter/log_frame.h"

struct summary_entry {
    uint64_t frames;
    char *function; /* if it has namesakes; else NULL */
    enum doubt doubt;
    enum module_kind kind;
    char *path;
    struct build_id id;
    char release[MACHINE_TEXT_SIZE];
};

/* Zero it. */
struct summary {
    struct intern keys;
    VEC(struct summary_entry) entries; /* for each of those */
    uint64_t unlisted;                 /* frames beyond the bound on entries */
};

/* Count a frame whose build is missing, or if it has no id, in doubt. */
void summary_count_frame(struct summary *summary, const struct module_clues *clues,
                         enum doubt doubt);

/* Count a frame whose function cannot be told from others of its name. */
void summary_count_namesakes(struct summary *summary, const struct log_frame *frame);

bool summary_lines(const struct summary *summary, struct finder *finder, strings *ret);
void summary_clear(struct summary *summary);
