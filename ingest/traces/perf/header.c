/* A file begins with the magic, the sizes of the header and of an event's entry, the offset and
 * size of the events, of the records and of something obsolete, and 256 bits that say which
 * features there are. After the records come the offset and size of each of those. Pipe mode has
 * only the first two fields. All is in the byte order of the machine that recorded. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "ingest/traces/perf/perf.h"

enum { MAGIC_SIZE = 8, PIPE_HEADER_SIZE = 16, FILE_HEADER_SIZE = 104, EXTENT_SIZE = 16 };
enum { FEATURE_BUILD_ID = 2, FEATURE_HOSTNAME = 3, FEATURE_RELEASE = 4, FEATURE_ARCH = 6 };
enum { FEATURE_EVENT_DESC = 12, FEATURE_DIRECTORY = 24 };

struct extent {
    uint64_t offset, size;
};

struct file_header {
    uint64_t entry_size;
    struct extent events, records;
    uint64_t features; /* the first 64, which are all that are read */
    bool has_simpleperf_features;
};

static bool has_magic(struct bytes head, const char *magic)
{
    return head.size >= MAGIC_SIZE && !memcmp(head.data, magic, MAGIC_SIZE);
}

bool perf_detect(struct bytes head)
{
    return has_magic(head, "PERFILE2") || has_magic(head, "2ELIFREP");
}

static struct extent read_extent(struct reader *reader)
{
    uint64_t offset = read_u64(reader);
    return (struct extent){offset, read_u64(reader)};
}

static bool is_within(const struct stream_file *file, struct extent extent)
{
    return extent.offset <= file->size && extent.size <= file->size - extent.offset;
}

/* The reader lasts until `buffer` is used again. */
static bool load(const struct perf *perf, const struct stream_file *file, struct extent extent,
                 struct buffer *buffer, struct reader *ret, struct error *error)
{
    if (!is_within(file, extent))
        return fail(error, FAULT_CORRUPT, "it ends within its header, at byte %" PRIu64,
                    file->size);
    buffer_reset(buffer);
    if (!buffer_reserve(buffer, extent.size + 1))
        return fail_nomem(error);
    while (buffer->size < extent.size) {
        ssize_t got = pread(file->descriptor, buffer->data + buffer->size,
                            extent.size - buffer->size, (off_t)(extent.offset + buffer->size));
        if (got <= 0)
            return fail(error, FAULT_IO, "%s",
                        got ? strerror(errno) : "it shrank while being read");
        buffer->size += (size_t)got;
    }
    *ret = reader_at(buffer_bytes(buffer), 0, perf->big_endian);
    return true;
}

static bool take_build_ids(struct perf *perf, struct reader table, struct error *error)
{
    while (reader_left(&table)) {
        struct perf_record entry = {0};
        size_t size = read_record_header(&table, &entry);
        entry.body = read_array(&table, size - RECORD_HEADER_SIZE, 1);
        if (!perf_files_add_id(&perf->files, &entry, error))
            return error->fault == FAULT_CORRUPT &&
                   fail(error, FAULT_CORRUPT, "the table of build ids is damaged");
    }
    return true;
}

static bool is_wanted(uint64_t feature)
{
    return feature == FEATURE_BUILD_ID || feature == FEATURE_HOSTNAME ||
           feature == FEATURE_RELEASE || feature == FEATURE_ARCH || feature == FEATURE_EVENT_DESC;
}

static bool take_text(struct reader body, char ret[MACHINE_TEXT_SIZE])
{
    read_u32(&body); /* the padded length */
    snprintf(ret, MACHINE_TEXT_SIZE, "%s", read_string(&body));
    return true;
}

static bool take_feature(struct perf *perf, uint64_t feature, struct reader body,
                         struct error *error)
{
    switch (feature) {
    case FEATURE_BUILD_ID:
        return take_build_ids(perf, body, error);
    case FEATURE_EVENT_DESC:
        return perf_events_describe(&perf->events, body, error);
    case FEATURE_HOSTNAME:
        return take_text(body, perf->recorder->host);
    case FEATURE_RELEASE:
        return take_text(body, perf->recorder->release);
    case FEATURE_ARCH:
        return take_text(body, perf->recorder->arch);
    default:
        return true;
    }
}

static bool read_features(struct perf *perf, const struct stream_file *file,
                          const struct file_header *header, struct error *error)
{
    struct buffer buffer = {0};
    struct extent entry = {header->records.offset + header->records.size, EXTENT_SIZE};
    bool ok = true;
    for (uint64_t left = header->features; ok && left; left &= left - 1) {
        uint64_t feature = (uint64_t)__builtin_ctzll(left);
        struct reader reader;
        perf->unfinished |= !is_within(file, entry);
        if (perf->unfinished || !(ok = load(perf, file, entry, &buffer, &reader, error)))
            break;
        struct extent extent = read_extent(&reader);
        perf->unfinished |= !is_within(file, extent);
        if (!perf->unfinished && is_wanted(feature))
            ok = load(perf, file, extent, &buffer, &reader, error) &&
                 take_feature(perf, feature, reader, error);
        entry.offset += EXTENT_SIZE;
    }
    free(buffer.data);
    return ok;
}

/* An entry is a perf_event_attr and the place of its ids. */
static bool read_events(struct perf *perf, const struct stream_file *file,
                        const struct file_header *header, struct error *error)
{
    struct buffer table = {0}, id_bytes = {0};
    struct reader entries, ids;
    uint64_t room = file->size;
    bool ok = load(perf, file, header->events, &table, &entries, error);
    while (ok && reader_left(&entries)) {
        struct reader attr = read_array(&entries, header->entry_size - EXTENT_SIZE, 1);
        struct extent extent = read_extent(&entries);
        if (entries.failed || __builtin_sub_overflow(room, extent.size, &room))
            ok = fail(error, FAULT_CORRUPT, "the list of events is damaged");
        else
            ok = load(perf, file, extent, &id_bytes, &ids, error) &&
                 perf_events_add(&perf->events, attr, ids, error);
    }
    free(table.data);
    free(id_bytes.data);
    return ok;
}

static bool parse_file_header(struct reader *reader, struct file_header *ret, struct error *error)
{
    ret->entry_size = read_u64(reader);
    ret->events = read_extent(reader);
    ret->records = read_extent(reader);
    read_extent(reader);
    /* The bits are in longs, so a 32-bit big-endian machine has the halves the other way round.
     * The host's name, which is always there, tells. */
    ret->features = read_u64(reader);
    if (reader->big_endian && !(ret->features >> FEATURE_HOSTNAME & 1) &&
        ret->features >> (32 + FEATURE_HOSTNAME) & 1)
        ret->features = ret->features << 32 | ret->features >> 32;
    read_u64(reader);
    ret->has_simpleperf_features = read_u64(reader); /* numbered from 128 */

    if (ret->records.offset < FILE_HEADER_SIZE || ret->records.offset > INT64_MAX ||
        ret->records.size > INT64_MAX)
        return fail(error, FAULT_CORRUPT, "its header is damaged");
    return true;
}

bool perf_read_header(struct perf *perf, struct stream *stream, struct perf_data_file *ret,
                      struct stream_file *ret_file, struct error *error)
{
    struct bytes head;
    if (!stream_peek(stream, FILE_HEADER_SIZE, &head, error))
        return false;
    perf->big_endian = has_magic(head, "2ELIFREP");
    *ret = (struct perf_data_file){
        .stream = stream, .end = DATA_FILE_NO_END, .big_endian = perf->big_endian};
    struct reader reader = reader_at(head, MAGIC_SIZE, perf->big_endian);
    uint64_t size = read_u64(&reader), skipped;
    if (size == PIPE_HEADER_SIZE) {
        stream_skip(stream, PIPE_HEADER_SIZE);
        return true;
    }
    if (head.size < FILE_HEADER_SIZE)
        return fail(error, FAULT_CORRUPT, "it ends within its header, at byte %zu", head.size);
    if (size < FILE_HEADER_SIZE)
        return fail(error, FAULT_CORRUPT, "its header is damaged");

    struct file_header header;
    if (!parse_file_header(&reader, &header, error) || !stream_as_file(stream, ret_file, error) ||
        !read_events(perf, ret_file, &header, error))
        return false;
    perf->is_simpleperf = header.has_simpleperf_features;
    perf->in_parts = header.features >> FEATURE_DIRECTORY & 1;
    /* perf fills in the size as it ends, so one that was killed has left 0, and no features. */
    perf->unfinished = !header.records.size || !is_within(ret_file, header.records);
    if (header.records.size)
        ret->end = header.records.offset + header.records.size;
    return read_features(perf, ret_file, &header, error) &&
           stream_discard(stream, header.records.offset, &skipped, error);
}

static bool take_attr(struct perf *perf, struct perf_record *record, struct error *error)
{
    struct reader start = record->body;
    read_u32(&start); /* type */
    uint32_t size = read_u32(&start);
    struct reader attr = read_array(&record->body, size ? size : PERF_ATTR_SIZE_VER0, 1);
    return perf_events_add(&perf->events, attr, record->body, error);
}

bool perf_take_header_record(struct perf *perf, struct perf_record *record, struct error *error)
{
    switch (record->type) {
    case RECORD_ATTR:
        return take_attr(perf, record, error);
    case RECORD_BUILD_ID:
        return perf_files_add_id(&perf->files, record, error);
    case RECORD_EVENT_UPDATE:
        return perf_events_update(&perf->events, record, error);
    case RECORD_FEATURE: {
        uint64_t feature = read_u64(&record->body);
        return take_feature(perf, feature, record->body, error);
    }
    case RECORD_AUXTRACE:
        perf->has_hardware_trace = true;
        return true;
    default:
        return true;
    }
}
