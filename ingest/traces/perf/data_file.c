#include "ingest/traces/perf/data_file.h"

#include <inttypes.h>
#include <stdlib.h>

enum { INFLATE_STEP = 256 << 10 };

static bool is_compressed(const struct perf_record *record)
{
    return record->type == RECORD_COMPRESSED || record->type == RECORD_COMPRESSED2;
}

static bool finish(struct perf_data_file *data_file, bool cut)
{
    data_file->finished = true;
    data_file->cut = cut || data_file->inflated_used < data_file->inflated.size;
    return true;
}

/* Two kinds of record are followed by bytes that their size leaves out. Neither is of use here, so
 * they lose their bodies. */
static bool skip_payload(struct perf_data_file *data_file, struct perf_record *record,
                         struct error *error)
{
    uint64_t size = record->type == RECORD_AUXTRACE
                        ? read_u64(&record->body)
                        : ((uint64_t)read_u32(&record->body) + 7) / 8 * 8;
    if (record->body.failed || size > data_file->end - stream_offset(data_file->stream))
        return fail_record(error, record);
    record->body = reader_at((struct bytes){0}, 0, data_file->big_endian);
    uint64_t skipped;
    if (!stream_discard(data_file->stream, size, &skipped, error))
        return false;
    return skipped == size || finish(data_file, true);
}

static bool next_stored(struct perf_data_file *data_file, struct perf_record *ret,
                        struct error *error)
{
    ret->offset = data_file->offset = stream_offset(data_file->stream);
    if (ret->offset >= data_file->end)
        return finish(data_file, false);
    if (!data_file->is_started)
        data_file->is_mapped = stream_map(data_file->stream);
    data_file->is_started = true;
    ret->lasts = data_file->is_mapped;
    struct bytes bytes;
    if (!stream_peek(data_file->stream, RECORD_HEADER_SIZE, &bytes, error))
        return false;
    if (bytes.size < RECORD_HEADER_SIZE)
        return finish(data_file, bytes.size || data_file->end != DATA_FILE_NO_END);

    struct reader header = reader_at(bytes, 0, data_file->big_endian);
    size_t size = read_record_header(&header, ret);
    /* A crash can leave zeros where the last writes should have gone. */
    if (!size && !ret->type && data_file->end == DATA_FILE_NO_END)
        return finish(data_file, true);
    if (size < RECORD_HEADER_SIZE || size > data_file->end - ret->offset)
        return fail_record(error, ret);
    if (bytes.size < size && !stream_peek(data_file->stream, size, &bytes, error))
        return false;
    if (bytes.size < size)
        return finish(data_file, true);

    ret->body =
        reader_at((struct bytes){bytes.data, size}, RECORD_HEADER_SIZE, data_file->big_endian);
    stream_skip(data_file->stream, size);
    if (ret->type == RECORD_AUXTRACE || ret->type == RECORD_TRACING_DATA)
        return skip_payload(data_file, ret, error);
    return true;
}

/* The input stays in the stream's buffer, which is not touched until zstd has had all of it. */
static bool start_inflating(struct perf_data_file *data_file, struct perf_record *record,
                            struct error *error)
{
    struct reader *body = &record->body;
    uint64_t size = record->type == RECORD_COMPRESSED2 ? read_u64(body) : reader_left(body);
    struct bytes input = read_bytes(body, size);
    if (body->failed)
        return fail_record(error, record);
    data_file->compressed = (ZSTD_inBuffer){input.data, input.size, 0};
    if (!data_file->zstd)
        data_file->zstd = ZSTD_createDCtx();
    return data_file->zstd || fail_nomem(error);
}

static bool inflate_more(struct perf_data_file *data_file, struct error *error)
{
    struct buffer *buffer = &data_file->inflated;
    if (!buffer_reserve(buffer, INFLATE_STEP))
        return fail_nomem(error);
    buffer->size -= data_file->inflated_used;
    memmove(buffer->data, buffer->data + data_file->inflated_used, buffer->size);
    data_file->inflated_used = 0;

    ZSTD_outBuffer output = {buffer->data + buffer->size, INFLATE_STEP, 0};
    size_t result = ZSTD_decompressStream(data_file->zstd, &output, &data_file->compressed);
    if (ZSTD_isError(result))
        return fail(error, FAULT_CORRUPT,
                    "the compressed record at byte %" PRIu64 " is damaged: %s", data_file->offset,
                    ZSTD_getErrorName(result));
    buffer->size += output.pos;
    data_file->zstd_has_more = output.pos == output.size;
    return true;
}

/* A record may begin in one compressed record and end in another. */
static bool next_inflated(struct perf_data_file *data_file, struct perf_record *ret,
                          bool *ret_found, struct error *error)
{
    *ret_found = false;
    if (data_file->inflated.size - data_file->inflated_used < RECORD_HEADER_SIZE)
        return true;
    struct reader reader = reader_at(buffer_bytes(&data_file->inflated), data_file->inflated_used,
                                     data_file->big_endian);
    size_t size = read_record_header(&reader, ret);
    ret->offset = data_file->offset;
    ret->lasts = false;
    if (size < RECORD_HEADER_SIZE || is_compressed(ret))
        return fail_record(error, ret);
    ret->body = read_array(&reader, size - RECORD_HEADER_SIZE, 1);
    *ret_found = !reader.failed;
    data_file->inflated_used += *ret_found ? size : 0;
    return true;
}

bool perf_data_file_next(struct perf_data_file *data_file, struct perf_record *ret,
                         struct error *error)
{
    for (;;) {
        bool found;
        if (!next_inflated(data_file, ret, &found, error))
            return false;
        if (found)
            return true;
        if (data_file->zstd_has_more || data_file->compressed.pos < data_file->compressed.size) {
            if (!inflate_more(data_file, error))
                return false;
            continue;
        }
        if (!next_stored(data_file, ret, error))
            return false;
        if (data_file->finished || !is_compressed(ret))
            return true;
        if (!start_inflating(data_file, ret, error))
            return false;
    }
}

void perf_data_file_clear(struct perf_data_file *data_file)
{
    ZSTD_freeDCtx(data_file->zstd);
    free(data_file->inflated.data);
}
