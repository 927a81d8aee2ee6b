#include "ingest/traces/perf/sample.h"

enum { WORD = sizeof(uint64_t) };
/* Newer than some kernel headers. */
enum { FORMAT_LOST = 1 << 4, BRANCH_HW_INDEX = 1 << 17, BRANCH_COUNTERS = 1 << 19 };

static uint64_t count_of(uint64_t set, uint64_t bits)
{
    return (uint64_t)__builtin_popcountll(set & bits);
}

static void skip_fields(struct reader *body, uint64_t set, uint64_t fields)
{
    read_bytes(body, WORD * count_of(set, fields));
}

static uint64_t read_field(struct reader *body, uint64_t set, uint64_t field)
{
    return set & field ? read_u64(body) : 0;
}

/* -1, which is TRACE_NONE, is also how the kernel says that it knows none. */
static int64_t read_number(struct reader *body, uint64_t set, uint64_t field)
{
    return set & field ? (int32_t)read_u32(body) : TRACE_NONE;
}

static const uint64_t counter_times =
    PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

static struct reader read_counters(struct reader *body, uint64_t format)
{
    size_t size = WORD * (1 + count_of(format, PERF_FORMAT_ID | FORMAT_LOST));
    if (!(format & PERF_FORMAT_GROUP))
        return read_array(body, 1, size + WORD * count_of(format, counter_times));
    uint64_t count = read_u64(body);
    skip_fields(body, format, counter_times);
    return read_array(body, count, size);
}

bool perf_next_counter(struct perf_sample *sample, struct perf_counter *ret)
{
    uint64_t format = sample->event->read_format;
    if (!reader_left(&sample->counters))
        return false;
    ret->value = read_u64(&sample->counters);
    if (!(format & PERF_FORMAT_GROUP))
        skip_fields(&sample->counters, format, counter_times);
    ret->id = read_field(&sample->counters, format, PERF_FORMAT_ID);
    skip_fields(&sample->counters, format, FORMAT_LOST);
    return true;
}

static struct reader read_branches(struct reader *body, uint64_t branch_type)
{
    uint64_t count = read_u64(body);
    skip_fields(body, branch_type, BRANCH_HW_INDEX);
    struct reader branches = read_array(body, count, (size_t)3 * WORD);
    if (branch_type & BRANCH_COUNTERS)
        read_array(body, count, WORD);
    return branches;
}

static void read_user_state(struct reader *body, struct perf_sample *sample)
{
    uint64_t type = sample->event->sample_type;
    sample->user_registers.abi = read_field(body, type, PERF_SAMPLE_REGS_USER);
    if (sample->user_registers.abi) {
        uint64_t mask = sample->user_registers.mask = sample->event->user_register_mask;
        sample->user_registers.values = read_array(body, count_of(mask, UINT64_MAX), WORD);
    }
    uint64_t room = read_field(body, type, PERF_SAMPLE_STACK_USER);
    if (room) {
        sample->user_stack = read_bytes(body, room);
        uint64_t copied = read_u64(body);
        sample->user_stack.size = MIN(sample->user_stack.size, copied);
    }
}

/* A BPF program wrote it when the thread woke, so only its raw data is of the sleeper. */
static bool read_sleep(struct reader raw, struct perf_sample *sample)
{
    sample->pid = (int32_t)read_u32(&raw);
    sample->tid = (int32_t)read_u32(&raw);
    sample->period = read_u64(&raw);
    sample->chain = read_array(&raw, read_u64(&raw), WORD);
    sample->mode = PERF_RECORD_MISC_USER;
    sample->has_ip = false;
    return !raw.failed;
}

bool perf_sample_parse(const struct perf_event *event, const struct perf_record *record,
                       struct perf_sample *ret)
{
    struct reader body = record->body, none = read_array(&body, 0, 1);
    uint64_t type = event->sample_type;
    *ret = (struct perf_sample){.event = event, .mode = record_mode(record)};
    ret->counters = ret->chain = ret->branches = ret->user_registers.values = none;

    skip_fields(&body, type, PERF_SAMPLE_IDENTIFIER);
    ret->has_ip = type & PERF_SAMPLE_IP;
    ret->ip = read_field(&body, type, PERF_SAMPLE_IP);
    ret->pid = read_number(&body, type, PERF_SAMPLE_TID);
    ret->tid = read_number(&body, type, PERF_SAMPLE_TID);
    ret->time = read_field(&body, type, PERF_SAMPLE_TIME);
    skip_fields(&body, type, PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID);
    ret->cpu = read_number(&body, type, PERF_SAMPLE_CPU);
    read_number(&body, type, PERF_SAMPLE_CPU); /* padding */
    ret->period = type & PERF_SAMPLE_PERIOD ? read_u64(&body) : event->period;
    if (type & PERF_SAMPLE_READ)
        ret->counters = read_counters(&body, event->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN)
        ret->chain = read_array(&body, read_u64(&body), WORD);
    if (type & PERF_SAMPLE_RAW) {
        struct reader raw = read_array(&body, read_u32(&body), 1);
        if (is_off_cpu(event) && !read_sleep(raw, ret))
            return false;
    }
    if (type & PERF_SAMPLE_BRANCH_STACK)
        ret->branches = read_branches(&body, event->branch_sample_type);
    read_user_state(&body, ret);
    return !body.failed && ret->period <= INT64_MAX;
}

struct perf_stamp perf_stamp_of(const struct perf_event *event, const struct perf_record *record)
{
    struct reader body = record->body;
    uint64_t type = event->sample_type;
    uint64_t trailer = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                       PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    if (record->type == PERF_RECORD_SAMPLE)
        skip_fields(&body, type, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP);
    else if (event->sample_id_all)
        read_bytes(&body, reader_left(&body) - WORD * count_of(type, trailer));
    else
        type = 0;

    struct perf_stamp stamp;
    stamp.pid = read_number(&body, type, PERF_SAMPLE_TID);
    stamp.tid = read_number(&body, type, PERF_SAMPLE_TID);
    stamp.time = read_field(&body, type, PERF_SAMPLE_TIME);
    return stamp;
}
