/* etrace, version 0. Everything is packed, in the byte order of the machine that wrote it.
 *
 *   record   u16 type, u16 CPU, u32 size of the payload, which follows
 *   info     u64 flags, u16 major version, u16 minor version
 *   arch     for the guest, then the host: u32 id, u8 bits, u8 big-endian
 *   exec     u64 start time; then entries: u32 nanoseconds, start, exclusive end, where the
 *            addresses have the guest's bits */
#include <inttypes.h>

#include "ingest/traces/executed.h"
#include "ingest/traces/formats.h"
#include "schema/traces/trace_tables.h"

enum { RECORD_EXEC = 1, RECORD_ARCH = 5, RECORD_INFO = 0x4554 };
/* The payloads of info and arch both have FIXED_SIZE bytes that are read. */
enum { HEADER_SIZE = 8, FIXED_SIZE = 12, TIME_SIZE = 8, DURATION_SIZE = 4 };
enum { MAX_OPENING_SIZE = 255, FLAG_CHAINING = 1 };

struct etrace {
    struct stream *stream;
    struct executed executed;
    bool big_endian, is_cut, is_unchained;
    size_t address_size; /* 0 before the arch record */
};

struct record {
    uint64_t type, size;
};

static struct record read_header(struct reader *reader)
{
    struct record record = {.type = read_uint(reader, 2)};
    read_uint(reader, 2);
    record.size = read_uint(reader, 4);
    return record;
}

static bool opens_trace(struct bytes head, bool big_endian)
{
    struct reader reader = reader_at(head, 0, big_endian);
    struct record record = read_header(&reader);
    if (record.type == RECORD_INFO)
        return record.size >= FIXED_SIZE && record.size <= MAX_OPENING_SIZE;
    return record.type == RECORD_ARCH && record.size == FIXED_SIZE;
}

static bool detect(struct bytes head)
{
    return opens_trace(head, false) || opens_trace(head, true);
}

/* A reader over the next `size` bytes or more, unless the trace turns out to be cut. */
static bool peek(struct etrace *etrace, size_t size, struct reader *ret, struct error *error)
{
    struct bytes bytes;
    if (!stream_peek(etrace->stream, size, &bytes, error))
        return false;
    etrace->is_cut = bytes.size < size;
    *ret = reader_at(bytes, 0, etrace->big_endian);
    return true;
}

static bool discard(struct etrace *etrace, uint64_t size, struct error *error)
{
    uint64_t skipped;
    if (!stream_discard(etrace->stream, size, &skipped, error))
        return false;
    etrace->is_cut = skipped < size;
    return true;
}

static bool read_info(const struct etrace *etrace, struct reader *reader, struct error *error)
{
    uint64_t flags = read_uint(reader, 8), major = read_uint(reader, 2);
    if (major)
        return fail(error, FAULT_VERSION, "etrace version %" PRIu64 "; only version 0 is read",
                    major);
    if (flags & FLAG_CHAINING && !etrace->is_unchained)
        return fail(error, FAULT_INVALID,
                    "it says that it was recorded with block chaining, which leaves out most "
                    "executions; record it again with QEMU's -d nochain. Xilinx's QEMU of 2017 to "
                    "2021.2 writes that flag inverted: if it had -d nochain, give --unchained");
    return true;
}

static bool read_arch(struct etrace *etrace, struct reader *reader, struct error *error)
{
    read_uint(reader, 4);
    unsigned bits = read_u8(reader);
    if (bits != 32 && bits != 64)
        return fail(error, FAULT_CORRUPT, "a guest of %u bits; it must have 32 or 64", bits);
    etrace->address_size = bits / 8;
    return true;
}

static bool read_entry(struct etrace *etrace, struct reader *reader, struct error *error)
{
    int64_t duration = (int64_t)read_uint(reader, DURATION_SIZE);
    uint64_t start = read_uint(reader, etrace->address_size);
    uint64_t end = read_uint(reader, etrace->address_size);
    if (!end && etrace->address_size == 4 && start > INT32_MAX)
        end = (uint64_t)1 << 32;
    return executed_add(&etrace->executed, start, end, 1, duration, error);
}

/* A payload can be gigabytes long, so it is taken as it comes. */
static bool read_exec(struct etrace *etrace, uint64_t size, struct error *error)
{
    size_t entry_size = DURATION_SIZE + 2 * etrace->address_size;
    if (!etrace->address_size)
        return fail(error, FAULT_CORRUPT, "an exec record before the arch record");
    if (size < TIME_SIZE || (size - TIME_SIZE) % entry_size)
        return fail(error, FAULT_CORRUPT,
                    "an exec record of %" PRIu64 " bytes, which is no whole number of entries",
                    size);
    if (!discard(etrace, TIME_SIZE, error))
        return false;
    for (uint64_t left = (size - TIME_SIZE) / entry_size; left && !etrace->is_cut;) {
        struct reader reader;
        if (!peek(etrace, entry_size, &reader, error))
            return false;
        size_t count = MIN(left, reader_left(&reader) / entry_size);
        for (size_t i = 0; i < count; i++)
            if (!read_entry(etrace, &reader, error))
                return false;
        stream_skip(etrace->stream, count * entry_size);
        left -= count;
    }
    return true;
}

static bool read_payload(struct etrace *etrace, struct record record, struct error *error)
{
    if (record.type == RECORD_EXEC)
        return read_exec(etrace, record.size, error);
    if (record.type != RECORD_INFO && record.type != RECORD_ARCH)
        return discard(etrace, record.size, error);

    bool is_info = record.type == RECORD_INFO;
    if (record.size < FIXED_SIZE)
        return fail(error, FAULT_CORRUPT, "an %s record of only %" PRIu64 " bytes",
                    is_info ? "info" : "arch", record.size);
    struct reader reader;
    if (!peek(etrace, FIXED_SIZE, &reader, error))
        return false;
    if (etrace->is_cut)
        return true;
    return (is_info ? read_info(etrace, &reader, error) : read_arch(etrace, &reader, error)) &&
           discard(etrace, record.size, error);
}

static bool read_records(struct etrace *etrace, struct error *error)
{
    while (!etrace->is_cut) {
        uint64_t offset = stream_offset(etrace->stream);
        struct reader reader;
        if (!peek(etrace, HEADER_SIZE, &reader, error))
            return false;
        if (etrace->is_cut) {
            etrace->is_cut = reader_left(&reader) > 0;
            break;
        }
        if (!offset)
            reader.big_endian = etrace->big_endian =
                opens_trace((struct bytes){reader.at, HEADER_SIZE}, true);
        struct record record = read_header(&reader);
        stream_skip(etrace->stream, HEADER_SIZE);
        if (!read_payload(etrace, record, error)) {
            if (error->fault == FAULT_CORRUPT)
                error_prefix(error, "byte %" PRIu64, offset);
            return false;
        }
    }
    return true;
}

static bool read_etrace(struct stream *stream, struct trace *trace, struct error *error)
{
    struct etrace etrace = {stream, .is_unchained = trace_is_unchained(trace)};
    bool ok = executed_begin(trace, "time", UNIT_TIME, &etrace.executed, error) &&
              read_records(&etrace, error);
    if (ok && etrace.is_cut)
        trace_cut_short(trace, stream_offset(stream));
    if (ok)
        executed_finish(&etrace.executed);
    executed_clear(&etrace.executed);
    return ok;
}

const struct trace_format etrace_format = {"etrace", detect, read_etrace};
