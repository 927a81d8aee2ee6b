/* From a frame in the log to the lines that go under it. */
#pragma once

#include "tools/builds/choose.h"
#include "tools/filter/frame_check.h"
#include "tools/filter/held_output.h"
#include "tools/filter/options.h"
#include "tools/filter/processes.h"
#include "tools/filter/summary.h"

/* What the named frames of a module have shown of a build. */
struct testimony {
    uint64_t key;   /* a hash of the two */
    uint64_t stack; /* in which they last spoke */
    uint64_t bias;  /* of the module then, if that tells its process; else 0 */
    enum verdict verdict;
};

/* How a frame came to be left. */
enum departure { LEFT_BY_CALL, LEFT_BY_SIGNAL, LEFT_BY_EITHER };

/* Zero it, and set the options. */
struct annotator {
    const struct filter_options *options;
    struct processes processes;
    struct frame_check check, rival_check;
    struct held_output held;
    int64_t written; /* the log, if it is a file, in nanoseconds since 1970; else 0 */
    struct summary summary;
    VEC(struct testimony) testimonies;
    uint64_t stack;                /* counts them */
    enum departure departure;      /* of the next frame */
    bool has_seen_frame;           /* in this log */
    bool has_frame, follows_frame; /* this line, and the one before */

    struct buffer added; /* for the current line */
    size_t indent;
    const char *ending;
};

void annotator_begin_line(struct annotator *annotator, size_t indent, const char *ending);

/* Say that lines without frames have passed. */
static inline void annotator_skip_lines(struct annotator *annotator)
{
    annotator->has_frame = false;
}

/* For formats whose frames have no numbers. */
static inline bool annotator_is_in_stack(const struct annotator *annotator)
{
    return annotator->has_frame || annotator->follows_frame;
}

/* Add the frame's lines, or count it as one that has none. */
void annotate(struct annotator *annotator, const struct log_frame *frame);

/* Whether some build goes by this path. */
bool annotator_knows(struct annotator *annotator, struct bytes path);

void annotator_out_of_memory(struct annotator *annotator);
void annotator_clear(struct annotator *annotator);
