#include "schema/archive/difference.h"

#include "schema/archive/bit_difference.h"
#include "schema/base/vec.h"
#include "schema/blocks/packed_block.h"

enum { COMPRESSION_LEVEL = 7, FRAME_CHECKSUM_SIZE = 4, FRAME_BLOCK_HEADER_SIZE = 3 };

/* One segment, a checksum, and 8 bytes for the size, which zstd itself spends on no block. */
static const uint8_t loose_header[] = {0x28, 0xb5, 0x2f, 0xfd, 0xe4};

void differ_clear(struct differ *differ)
{
    unpacker_clear(&differ->base);
    unpacker_clear(&differ->block);
    packer_clear(&differ->packer);
    ZSTD_freeCCtx(differ->zstd);
    differ->zstd = NULL;
}

static enum fault inflate_both(struct differ *differ, struct bytes base, struct bytes block)
{
    return unpacker_open(&differ->base, base) ?: unpacker_open(&differ->block, block);
}

static enum fault compress_with_prefix(struct differ *differ, struct buffer *ret)
{
    const struct buffer *prefix = &differ->base.scratch, *content = &differ->block.scratch;
    size_t bound = ZSTD_compressBound(content->size);
    if (!differ->zstd)
        differ->zstd = ZSTD_createCCtx();
    if (!differ->zstd || !buffer_reserve(ret, bound))
        return FAULT_NOMEM;
    ZSTD_CCtx_reset(differ->zstd, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(differ->zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(differ->zstd, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_refPrefix(differ->zstd, prefix->data, prefix->size);
    size_t size =
        ZSTD_compress2(differ->zstd, ret->data + ret->size, bound, content->data, content->size);
    if (ZSTD_isError(size))
        return FAULT_NOMEM;
    ret->size += size;
    return FAULT_NONE;
}

enum fault difference_make(struct differ *differ, enum difference_kind kind, struct bytes base,
                           struct bytes block, struct buffer *ret)
{
    buffer_reset(ret);
    put_u8(ret, (uint8_t)kind);
    if (ret->failed)
        return FAULT_NOMEM;
    if (kind == DIFFERENCE_OF_FRAMES)
        return inflate_both(differ, base, block) ?: compress_with_prefix(differ, ret);
    if (!packed_block_is_sound(base) || !packed_block_is_sound(block))
        return FAULT_CORRUPT;
    return bit_difference_make(base, block, ret) ? FAULT_NONE : FAULT_NOMEM;
}

static void put_loose_frame(struct buffer *out, struct bytes content, uint32_t checksum)
{
    put_bytes(out, loose_header, sizeof(loose_header));
    put_uint(out, content.size, sizeof(uint64_t));
    struct reader reader = reader_at(content, 0, false);
    do {
        struct bytes part = read_bytes(&reader, MIN(reader_left(&reader), ZSTD_BLOCKSIZE_MAX));
        put_uint(out, part.size << 3 | !reader_left(&reader), FRAME_BLOCK_HEADER_SIZE);
        put_bytes(out, part.data, part.size);
    } while (reader_left(&reader));
    put_uint(out, checksum, FRAME_CHECKSUM_SIZE);
}

static enum fault apply_frame(struct differ *differ, struct bytes base, struct bytes frame,
                              struct buffer *ret)
{
    enum fault fault = unpacker_open(&differ->base, base);
    if (fault)
        return fault;
    /* The size is untrusted. The cap also rejects zstd's two sentinel values. */
    unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.size);
    if (size > BLOCK_MAX_SIZE)
        return FAULT_CORRUPT;
    struct buffer *prefix = &differ->base.scratch, *content = &differ->block.scratch;
    buffer_reset(content);
    if (!buffer_reserve(content, size))
        return FAULT_NOMEM;
    ZSTD_DCtx *zstd = differ->base.zstd;
    if (ZSTD_isError(ZSTD_DCtx_refPrefix(zstd, prefix->data, prefix->size)))
        return FAULT_NOMEM;
    if (ZSTD_decompressDCtx(zstd, content->data, size, frame.data, frame.size) != size)
        return FAULT_CORRUPT;
    put_loose_frame(ret, (struct bytes){content->data, size}, block_checksum(frame));
    return ret->failed ? FAULT_NOMEM : FAULT_NONE;
}

enum fault difference_apply(struct differ *differ, struct bytes base, struct bytes difference,
                            struct buffer *ret)
{
    buffer_reset(ret);
    if (!difference.size)
        return FAULT_CORRUPT;
    struct bytes rest = {difference.data + 1, difference.size - 1};
    switch (difference.data[0]) {
    case DIFFERENCE_OF_BITS:
        return bit_difference_apply(base, rest, ret);
    case DIFFERENCE_OF_FRAMES:
        return apply_frame(differ, base, rest, ret);
    default:
        return FAULT_CORRUPT;
    }
}

bool frame_is_loose(struct bytes frame)
{
    return frame.size > sizeof(loose_header) &&
           !memcmp(frame.data, loose_header, sizeof(loose_header));
}

/* Leaves `ret` empty if a packer would not give this content. */
static enum fault pack_again(struct differ *differ, struct bytes frame, struct buffer *ret)
{
    size_t count = differ->block.scratch.data[0];
    if (!count || count > BLOCK_MAX_COLUMNS)
        return FAULT_NONE;
    for (size_t i = 0; i < count; i++) {
        const struct reader *column = &differ->block.columns[i];
        put_bytes(&differ->packer.columns[i], column->at, reader_left(column));
    }
    struct buffer packed = {0};
    enum fault fault = packer_finish(&differ->packer, count, &packed);
    if (!fault && block_checksum(buffer_bytes(&packed)) == block_checksum(frame))
        put_bytes(ret, packed.data, packed.size);
    free(packed.data);
    return fault;
}

enum fault frame_tighten(struct differ *differ, struct bytes frame, struct buffer *ret)
{
    buffer_reset(ret);
    enum fault fault = unpacker_open(&differ->block, frame) ?: pack_again(differ, frame, ret);
    if (fault)
        return fault;
    if (ret->failed)
        return FAULT_NOMEM;
    if (ret->size)
        return FAULT_NONE;
    buffer_reset(&differ->base.scratch);
    return compress_with_prefix(differ, ret);
}

bool blocks_are_equal(struct differ *differ, enum difference_kind kind, struct bytes a,
                      struct bytes b)
{
    if (block_checksum(a) != block_checksum(b))
        return false;
    if (kind == DIFFERENCE_OF_BITS)
        return bytes_equal(a, b) && packed_block_is_sound(a);
    if (inflate_both(differ, a, b))
        return false;
    return bytes_equal(buffer_bytes(&differ->base.scratch), buffer_bytes(&differ->block.scratch));
}
