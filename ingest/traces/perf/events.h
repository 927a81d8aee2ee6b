/* The events of a recording: how their records are laid out, and what they are called. */
#pragma once

#include "ingest/traces/perf/record.h"
#include "ingest/traces/perf/word_map.h"
#include "ingest/traces/trace.h"
#include "schema/base/arena.h"

/* What matters here of a perf_event_attr. */
struct perf_event {
    uint32_t type;
    uint64_t config;
    uint64_t period; /* 0 if it varies */
    uint64_t sample_type, read_format, branch_sample_type, user_register_mask;
    int clock; /* a clockid_t, or CLOCK_OF_PERF */
    bool inherit, exclude_user, exclude_kernel, sample_id_all;
    const char *name; /* NULL until the recording gives it */
    uint32_t number;  /* in the trace; 0 until it is there */
};

/* Whether its samples are the times for which threads slept. */
static inline bool is_off_cpu(const struct perf_event *event)
{
    return event->type == PERF_TYPE_SOFTWARE && event->config == PERF_COUNT_SW_BPF_OUTPUT &&
           event->name && !strncmp(event->name, "offcpu-time", strlen("offcpu-time"));
}

/* A zeroed one has none. A pointer to an event holds until another is added. */
struct perf_events {
    VEC(struct perf_event) list;
    size_t announced;
    word_map by_id, name_counts;
    struct arena names;
};

/* `attr` is a perf_event_attr of any version, and `ids` the ids that its records may carry. */
bool perf_events_add(struct perf_events *events, struct reader attr, struct reader ids,
                     struct error *error);

/* The EVENT_DESC feature, and an EVENT_UPDATE record. */
bool perf_events_describe(struct perf_events *events, struct reader feature, struct error *error);
bool perf_events_update(struct perf_events *events, struct perf_record *record,
                        struct error *error);

/* Both give NULL for an id that no event has. */
struct perf_event *perf_event_with_id(const struct perf_events *events, uint64_t id);
struct perf_event *perf_event_of(const struct perf_events *events,
                                 const struct perf_record *record);

/* Put the events that are not yet there into the trace, in the order of perf's command line. */
bool perf_events_announce(struct perf_events *events, struct trace *trace, struct error *error);

void perf_events_clear(struct perf_events *events);
