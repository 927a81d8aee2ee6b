/* The fields of a sample, which depend on its event. */
#pragma once

#include "ingest/traces/perf/events.h"

/* The readers and bytes lie in the record, and are empty for what was not recorded. */
struct perf_sample {
    const struct perf_event *event;
    unsigned mode;             /* as record_mode() */
    int64_t pid, tid, cpu;     /* or TRACE_NONE */
    uint64_t ip, time, period; /* or 0 */
    bool has_ip;
    struct reader counters; /* for perf_next_counter() */
    struct reader chain;    /* 64-bit addresses and context markers, innermost first */
    struct reader branches; /* from, to and flags, 64 bits each, latest first */
    struct {
        uint64_t abi;         /* enum perf_sample_regs_abi */
        uint64_t mask;        /* the kernel's numbers of the registers; 0 if there are none */
        struct reader values; /* 64 bits for each bit of the mask, the lowest first */
    } user_registers;
    struct bytes user_stack; /* from the stack pointer up, as much as could be copied */
};

/* False if the record is too short for its event. */
bool perf_sample_parse(const struct perf_event *event, const struct perf_record *record,
                       struct perf_sample *ret);

/* The task and time of any of the kernel's records, as far as it has them. */
struct perf_stamp {
    int64_t pid, tid;
    uint64_t time;
};
struct perf_stamp perf_stamp_of(const struct perf_event *event, const struct perf_record *record);

/* A running total that was read with the sample: of its own event, or of one in its group. */
struct perf_counter {
    uint64_t id, value;
};
bool perf_next_counter(struct perf_sample *sample, struct perf_counter *ret);
