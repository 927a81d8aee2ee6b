/* One record of a perf.data file, and the numbers of the format that the kernel's header lacks. */
#pragma once

#include <linux/perf_event.h>

#include "schema/base/bytes.h"
#include "schema/base/error.h"

enum {
    RECORD_HEADER_SIZE = 8,
    RECORD_CALLCHAIN_DEFERRED = 22,
    /* From here on they are perf's own, and have no time. */
    RECORD_FIRST_OWN = 64,
    RECORD_ATTR = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_AUXTRACE = 71,
    RECORD_EVENT_UPDATE = 78,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
};

struct perf_record {
    uint32_t type;
    uint16_t misc;
    struct reader body;
    uint64_t offset; /* for messages: of the record, or of the compressed one that held it */
    uint64_t time;   /* 0 if it has none */
    bool lasts;      /* the body stays where it is until the file is closed */
};

/* PERF_RECORD_MISC_KERNEL, PERF_RECORD_MISC_USER and so on. */
static inline unsigned record_mode(const struct perf_record *record)
{
    return record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

static inline bool mode_is_guest(unsigned mode)
{
    return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
}

static inline uint32_t read_u32(struct reader *reader)
{
    return (uint32_t)read_uint(reader, 4);
}

static inline uint64_t read_u64(struct reader *reader)
{
    return read_uint(reader, 8);
}

/* A reader of its own over the next `count` items. */
static inline struct reader read_array(struct reader *reader, uint64_t count, size_t item_size)
{
    uint64_t size;
    if (__builtin_mul_overflow(count, item_size, &size))
        size = UINT64_MAX;
    return reader_at(read_bytes(reader, size), 0, reader->big_endian);
}

/* Take a record's header. Gives the size of the whole record. */
static inline size_t read_record_header(struct reader *reader, struct perf_record *ret)
{
    ret->type = read_u32(reader);
    ret->misc = (uint16_t)read_uint(reader, 2);
    return (size_t)read_uint(reader, 2);
}

#define fail_record(error, record)                                                                 \
    fail(error, FAULT_CORRUPT, "the record of type %u at byte %llu is damaged", (record)->type,    \
         (unsigned long long)(record)->offset)
