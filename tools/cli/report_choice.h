/* Which recording and event a report is of, and what the user is told about the others. */
#pragma once

#include "tools/report/profile.h"

struct report_input {
    struct trace_source trace;
    const char *path;   /* for messages */
    const char *title;  /* its file name */
    char *event, *unit; /* each may be NULL */
    int64_t recording;  /* 0 for all */
    uint64_t lost;
    bool is_stored; /* it is a trace database */
    bool follows_frame_pointers;
    struct profile profile;
};

/* By its number, its path or its file name. */
bool choose_recording(struct report_input *input, const char *wanted, struct error *error);

/* The one that is `wanted`, with or without perf's modifiers. If that is NULL: the one that is
 * `like`, which may be NULL too, or else the first that has anything. Weights in different units
 * cannot be added, so such an event has no unit. */
bool choose_event(struct report_input *input, const char *wanted, const char *like,
                  struct error *error);

/* Say so if several recordings or programs are added up, and how to part them. */
bool say_what_is_merged(const struct report_input *input, const struct profile_filter *filter,
                        struct error *error);
