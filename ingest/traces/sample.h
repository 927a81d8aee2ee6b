/* One sample, in the numbers of its recording. */
#pragma once

#include <stdint.h>

/* For a pid, tid, cpu, timestamp or weight that the recording does not give. */
#define TRACE_NONE (-1)

/* A sample with stack 0 is kept, as unknown code. */
struct trace_sample {
    uint32_t event, thread, stack;
    int64_t timestamp, cpu; /* nanoseconds on the recording's clock */
    int64_t hits;           /* how many samples it stands for */
    int64_t weight;         /* of all of them, in the event's unit; ignored if that is NULL */
};
