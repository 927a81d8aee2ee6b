/* Records into the order of their times.
 *
 * perf empties the buffer of each CPU in turn, and then marks the end of a round. A later round can
 * still bring a record that is older than some of this round, but none older than the round before
 * it. Where there are no marks, the older half goes whenever ORDER_MAX_BYTES are waiting. */
#pragma once

#include "ingest/traces/perf/record.h"
#include "schema/base/vec.h"

enum { ORDER_MAX_BYTES = 128 << 20 };

struct waiting_record {
    uint64_t time, arrival, offset;
    const uint8_t *lasting_body; /* or NULL if it was copied */
    uint32_t at, type;
    uint16_t size, misc;
    bool is_old; /* its body is in `old_bodies` */
};

/* Set the first three members and zero the others. */
struct perf_order {
    bool (*deliver)(void *context, struct perf_record *record, struct error *error);
    void *context;
    bool big_endian;

    VEC(struct waiting_record) waiting;
    struct buffer bodies, old_bodies; /* of this round, and of those before */
    uint64_t latest, latest_of_last_round, arrivals;
    size_t waiting_bytes;
    bool unsorted;
};

/* A record without a time, such as those that perf makes up at the start, is delivered at once. */
bool perf_order_add(struct perf_order *order, struct perf_record *record, struct error *error);
bool perf_order_end_round(struct perf_order *order, struct error *error);
bool perf_order_finish(struct perf_order *order, struct error *error);
void perf_order_clear(struct perf_order *order);
