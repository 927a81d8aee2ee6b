#include "ingest/traces/perf/data_file.h"

#include <inttypes.h>
#include <stdlib.h>

enum { INFLATE_STEP = 256 << 10 };

static bool is_compressed(const struct perf_record *record)
{
    return record->type == RECORD_COMPRESSED || record->type == RECORD_COMPRESSED2;
}

static bool finish(struct perf_source *source, bool cut)
{
    source->finished = true;
    source->cut = cut || source->inflated_used < source->inflated.size;
    return true;
}

/* Two kinds of record are followed by bytes that their size leaves out. Neither is of use here, so
 * they lose their bodies. */
static bool skip_payload(struct perf_source *source, struct perf_record *record,
                         struct error *error)
{
    uint64_t size = record->type == RECORD_AUXTRACE
                        ? read_u64(&record->body)
                        : ((uint64_t)read_u32(&record->body) + 7) / 8 * 8;
    if (record->body.failed || size > source->end - stream_offset(source->stream))
        return fail_record(error, record);
    record->body = reader_at((struct bytes){0}, 0, source->big_endian);
    uint64_t skipped;
    if (!stream_discard(source->stream, size, &skipped, error))
        return false;
    return skipped == size || finish(source, true);
}

static bool next_stored(struct perf_source *source, struct perf_record *ret, struct error *error)
{
    ret->offset = source->offset = stream_offset(source->stream);
    if (ret->offset >= source->end)
        return finish(source, false);
    if (!source->is_started)
        source->is_mapped = stream_map(source->stream);
    source->is_started = true;
    ret->lasts = source->is_mapped;
    struct bytes bytes;
    if (!stream_peek(source->stream, RECORD_HEADER_SIZE, &bytes, error))
        return false;
    if (bytes.size < RECORD_HEADER_SIZE)
        return finish(source, bytes.size || source->end != SOURCE_NO_END);

    struct reader header = reader_at(bytes, 0, source->big_endian);
    size_t size = read_record_header(&header, ret);
    /* A crash can leave zeros where the last writes should have gone. */
    if (!size && !ret->type && source->end == SOURCE_NO_END)
        return finish(source, true);
    if (size < RECORD_HEADER_SIZE || size > source->end - ret->offset)
        return fail_record(error, ret);
    if (bytes.size < size && !stream_peek(source->stream, size, &bytes, error))
        return false;
    if (bytes.size < size)
        return finish(source, true);

    ret->body = reader_at((struct bytes){bytes.data, size}, RECORD_HEADER_SIZE, source->big_endian);
    stream_skip(source->stream, size);
    if (ret->type == RECORD_AUXTRACE || ret->type == RECORD_TRACING_DATA)
        return skip_payload(source, ret, error);
    return true;
}

/* The input stays in the stream's buffer, which is not touched until zstd has had all of it. */
static bool start_inflating(struct perf_source *source, struct perf_record *record,
                            struct error *error)
{
    struct reader *body = &record->body;
    uint64_t size = record->type == RECORD_COMPRESSED2 ? read_u64(body) : reader_left(body);
    struct bytes input = read_bytes(body, size);
    if (body->failed)
        return fail_record(error, record);
    source->compressed = (ZSTD_inBuffer){input.data, input.size, 0};
    if (!source->zstd)
        source->zstd = ZSTD_createDCtx();
    return source->zstd || fail_nomem(error);
}

static bool inflate_more(struct perf_source *source, struct error *error)
{
    struct buffer *buffer = &source->inflated;
    if (!buffer_reserve(buffer, INFLATE_STEP))
        return fail_nomem(error);
    buffer->size -= source->inflated_used;
    memmove(buffer->data, buffer->data + source->inflated_used, buffer->size);
    source->inflated_used = 0;

    ZSTD_outBuffer output = {buffer->data + buffer->size, INFLATE_STEP, 0};
    size_t result = ZSTD_decompressStream(source->zstd, &output, &source->compressed);
    if (ZSTD_isError(result))
        return fail(error, FAULT_CORRUPT,
                    "the compressed record at byte %" PRIu64 " is damaged: %s", source->offset,
                    ZSTD_getErrorName(result));
    buffer->size += output.pos;
    source->zstd_has_more = output.pos == output.size;
    return true;
}

/* A record may begin in one compressed record and end in another. */
static bool next_inflated(struct perf_source *source, struct perf_record *ret, bool *ret_found,
                          struct error *error)
{
    *ret_found = false;
    if (source->inflated.size - source->inflated_used < RECORD_HEADER_SIZE)
        return true;
    struct reader reader =
        reader_at(buffer_bytes(&source->inflated), source->inflated_used, source->big_endian);
    size_t size = read_record_header(&reader, ret);
    ret->offset = source->offset;
    ret->lasts = false;
    if (size < RECORD_HEADER_SIZE || is_compressed(ret))
        return fail_record(error, ret);
    ret->body = read_array(&reader, size - RECORD_HEADER_SIZE, 1);
    *ret_found = !reader.failed;
    source->inflated_used += *ret_found ? size : 0;
    return true;
}

bool perf_source_next(struct perf_source *source, struct perf_record *ret, struct error *error)
{
    for (;;) {
        bool found;
        if (!next_inflated(source, ret, &found, error))
            return false;
        if (found)
            return true;
        if (source->zstd_has_more || source->compressed.pos < source->compressed.size) {
            if (!inflate_more(source, error))
                return false;
            continue;
        }
        if (!next_stored(source, ret, error))
            return false;
        if (source->finished || !is_compressed(ret))
            return true;
        if (!start_inflating(source, ret, error))
            return false;
    }
}

void perf_source_clear(struct perf_source *source)
{
    ZSTD_freeDCtx(source->zstd);
    free(source->inflated.data);
}
