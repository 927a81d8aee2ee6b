/* From a frame in the log to the lines that go under it. */
#pragma once

#include "tools/filter/builds.h"
#include "tools/filter/filter.h"
#include "tools/filter/place.h"
#include "tools/filter/tally.h"

/* Zero it, and set the options. */
struct annotator {
    const struct filter_options *options;
    struct builds builds;
    struct place place;
    struct tally tally;
    build_ids candidates;
    build_ids refuted;  /* matched by name, and contradicted by the last frame that could tell */
    bool stack_refutes; /* a frame of the current stack has added to those */
    bool after_signal;  /* the last frame was a signal handler's return */

    struct buffer added; /* for the current line */
    size_t indent;
    const char *ending;
};

void annotator_begin_line(struct annotator *annotator, size_t indent, const char *ending);

/* Add the frame's lines, or count it as one that has none. */
void annotate(struct annotator *annotator, const struct sighting *frame);

/* Whether some build goes by this path. */
bool annotator_knows(struct annotator *annotator, struct bytes path);

void annotator_out_of_memory(struct annotator *annotator);
void annotator_clear(struct annotator *annotator);
