#include "schema/blocks/block.h"

#include "schema/base/vec.h"

enum {
    COMPRESSION_LEVEL = 5,
    /* In columns of small numbers, shorter matches are chance, and cost more than they save. */
    MIN_MATCH = 6,
    /* A column this long earns entropy tables of its own. */
    OWN_TABLES_SIZE = 192,
    FRAME_DESCRIPTOR_OFFSET = 4,
    FRAME_HAS_CHECKSUM = 4,
};

static bool compress_part(ZSTD_CCtx *zstd, ZSTD_outBuffer *out, const struct buffer *part,
                          ZSTD_EndDirective directive)
{
    ZSTD_inBuffer in = {part->data, part->size, 0};
    size_t left = ZSTD_compressStream2(zstd, out, &in, directive);
    return !ZSTD_isError(left) && in.pos == in.size && (directive == ZSTD_e_continue || !left);
}

static enum fault compress_columns(struct packer *packer, size_t count, struct buffer *ret)
{
    struct buffer *header = &packer->scratch;
    size_t size = 0;
    buffer_reset(header);
    put_varint(header, count);
    for (size_t i = 0; i < count; i++) {
        put_varint(header, packer->columns[i].size);
        size += packer->columns[i].size;
        header->failed |= packer->columns[i].failed;
    }
    size += header->size;
    if (size > BLOCK_MAX_SIZE)
        return FAULT_INVALID;
    if (header->failed || (!packer->zstd && !(packer->zstd = ZSTD_createCCtx())))
        return FAULT_NOMEM;

    ZSTD_CCtx_reset(packer->zstd, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_minMatch, MIN_MATCH);
    ZSTD_CCtx_setParameter(packer->zstd, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setPledgedSrcSize(packer->zstd, size);

    size_t bound = ZSTD_compressBound(size) + 64 * count;
    ZSTD_outBuffer out = {malloc(bound), bound, 0};
    bool ok = out.dst && compress_part(packer->zstd, &out, header, ZSTD_e_continue);
    for (size_t i = 0; ok && i < count; i++) {
        const struct buffer *column = &packer->columns[i];
        ZSTD_EndDirective after = column->size >= OWN_TABLES_SIZE ? ZSTD_e_flush : ZSTD_e_continue;
        ok = compress_part(packer->zstd, &out, column, i + 1 == count ? ZSTD_e_end : after);
    }
    *ret = (struct buffer){0};
    if (ok)
        put_bytes(ret, out.dst, out.pos);
    free(out.dst);
    return ret->data ? FAULT_NONE : FAULT_NOMEM;
}

enum fault packer_finish(struct packer *packer, size_t count, struct buffer *ret)
{
    enum fault fault = compress_columns(packer, count, ret);
    for (size_t i = 0; i < count; i++)
        buffer_reset(&packer->columns[i]);
    return fault;
}

void packer_clear(struct packer *packer)
{
    ZSTD_freeCCtx(packer->zstd);
    for (size_t i = 0; i < BLOCK_MAX_COLUMNS; i++)
        free(packer->columns[i].data);
    free(packer->scratch.data);
    *packer = (struct packer){0};
}

static enum fault split_columns(struct unpacker *unpacker)
{
    struct reader sizes = reader_at(buffer_bytes(&unpacker->scratch), 0, false);
    uint64_t count = read_varint(&sizes);
    struct reader body = sizes;
    for (uint64_t i = 0; i < count && !body.failed; i++)
        read_varint(&body);
    for (size_t i = 0; i < BLOCK_MAX_COLUMNS; i++) {
        struct bytes column = read_bytes(&body, i < count ? read_varint(&sizes) : 0);
        unpacker->columns[i] = reader_at(column, 0, false);
    }
    return body.failed ? FAULT_CORRUPT : FAULT_NONE;
}

enum fault unpacker_open(struct unpacker *unpacker, struct bytes stored)
{
    /* The size is untrusted. The cap also rejects zstd's two sentinel values. */
    unsigned long long size = ZSTD_getFrameContentSize(stored.data, stored.size);
    if (size > BLOCK_MAX_SIZE || !(stored.data[FRAME_DESCRIPTOR_OFFSET] & FRAME_HAS_CHECKSUM))
        return FAULT_CORRUPT;

    struct buffer *raw = &unpacker->scratch;
    buffer_reset(raw);
    if (!buffer_reserve(raw, size) || (!unpacker->zstd && !(unpacker->zstd = ZSTD_createDCtx())))
        return FAULT_NOMEM;
    if (ZSTD_decompressDCtx(unpacker->zstd, raw->data, size, stored.data, stored.size) != size)
        return FAULT_CORRUPT;
    raw->size = size;
    return split_columns(unpacker);
}

void unpacker_clear(struct unpacker *unpacker)
{
    ZSTD_freeDCtx(unpacker->zstd);
    free(unpacker->scratch.data);
    *unpacker = (struct unpacker){0};
}

bool columns_consumed(const struct reader *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (columns[i].failed || reader_left(&columns[i]))
            return false;
    return true;
}

bool columns_follow(const struct reader *columns, size_t count)
{
    return !columns_consumed(columns + count, BLOCK_MAX_COLUMNS - count);
}

uint32_t block_checksum(struct bytes stored)
{
    struct reader reader = reader_at(stored, stored.size - MIN(stored.size, 4), false);
    return (uint32_t)read_uint(&reader, 4);
}
