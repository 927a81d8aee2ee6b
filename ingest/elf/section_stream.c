#include "ingest/elf/section_stream.h"

#include <isa-l/igzip_lib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    COMPRESS_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which Debian 12's elf.h lacks */
    MAX_WINDOW_LOG = 30,
    INPUT_SIZE = 256 << 10,
    MAX_STEP = 1 << 30, /* ISA-L counts in 32 bits */
};

struct storage {
    bool is_compressed;
    uint64_t method, size;
    uint64_t offset, stored_size; /* in the file, after any header */
};

struct section_stream {
    const struct elf_file *file;
    const struct elf_section *section;
    struct storage storage;
    uint64_t taken, given; /* stored bytes, and real ones */
    struct inflate_state *zlib;
    ZSTD_DCtx *zstd;
    bool is_finished;   /* the decoder is at the end of a frame, and has checked it */
    struct bytes input; /* what the decoder has yet to see of `buffer` */
    uint8_t buffer[];
};

static struct storage find_storage(const struct elf_file *file, const struct elf_section *section)
{
    size_t size = elf_section_size(file, section);
    if (!size)
        return (struct storage){0};
    struct storage storage = {false, 0, size, section->header.sh_offset, size};
    struct bytes bytes = elf_file_bytes(file, storage.offset, MIN(size, sizeof(Elf64_Chdr)));
    struct reader reader = reader_at(bytes, 0, file->big_endian);
    if (section->header.sh_flags & SHF_COMPRESSED) {
        storage.method = read_uint(&reader, 4);
        read_bytes(&reader, file->address_size - 4U);
        storage.size = read_uint(&reader, file->address_size);
        read_bytes(&reader, file->address_size);
    } else if (bytes.size >= 12 && !strncmp(section->name, ".zdebug", 7) &&
               !memcmp(bytes.data, "ZLIB", 4)) {
        reader = reader_at(bytes, 4, true);
        storage.method = ELFCOMPRESS_ZLIB;
        storage.size = read_uint(&reader, 8);
    } else {
        return storage;
    }
    size_t header_size = bytes.size - reader_left(&reader);
    storage.is_compressed = true;
    storage.offset += header_size;
    storage.stored_size -= header_size;
    return storage;
}

bool section_is_compressed(const struct elf_file *file, const struct elf_section *section)
{
    return find_storage(file, section).is_compressed;
}

static bool check_compression(const struct storage *storage, const char *name, struct error *error)
{
    if (storage->method != ELFCOMPRESS_ZLIB && storage->method != COMPRESS_ZSTD)
        return fail(error, FAULT_CORRUPT, "section %.100s has the unknown compression type %llu",
                    name, (unsigned long long)storage->method);
    if (storage->size > inflated_size_limit(storage->stored_size) || storage->size > PTRDIFF_MAX)
        return fail(error, FAULT_CORRUPT,
                    "section %.100s is damaged: its %zu compressed bytes claim a size of %llu, "
                    "above the limit of %d to 1",
                    name, (size_t)storage->stored_size, (unsigned long long)storage->size,
                    MAX_INFLATION);
    return true;
}

/* False when memory runs out. */
static bool create_decoder(struct section_stream *stream)
{
    if (stream->storage.method == COMPRESS_ZSTD) {
        stream->zstd = ZSTD_createDCtx();
        if (!stream->zstd)
            return false;
        ZSTD_DCtx_setParameter(stream->zstd, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
        return true;
    }
    stream->zlib = malloc(sizeof(*stream->zlib));
    if (!stream->zlib)
        return false;
    isal_inflate_init(stream->zlib);
    stream->zlib->crc_flag = ISAL_ZLIB;
    return true;
}

bool section_stream_open(const struct elf_file *file, const struct elf_section *section,
                         struct section_stream **ret, struct error *error)
{
    struct storage storage = find_storage(file, section);
    if (!elf_file_check(file, error))
        return false;
    if (storage.is_compressed && !check_compression(&storage, section->name, error))
        return false;
    size_t buffer_size = storage.is_compressed ? (size_t)MIN(storage.stored_size, INPUT_SIZE) : 0;
    struct section_stream *stream = malloc(sizeof(*stream) + buffer_size);
    if (!stream)
        return fail_nomem(error);
    *stream = (struct section_stream){file, section, storage, .input = {stream->buffer, 0}};
    if (storage.is_compressed && !create_decoder(stream)) {
        free(stream);
        return fail_nomem(error);
    }
    *ret = stream;
    return true;
}

void section_stream_close(struct section_stream *stream)
{
    if (!stream)
        return;
    free(stream->zlib);
    ZSTD_freeDCtx(stream->zstd);
    free(stream);
}

size_t section_stream_size(const struct section_stream *stream)
{
    return (size_t)stream->storage.size;
}

static bool take_stored(struct section_stream *stream, uint8_t *out, size_t size,
                        struct error *error)
{
    uint64_t offset = stream->storage.offset + stream->taken;
    stream->taken += size;
    return elf_file_read(stream->file, offset, out, size, error);
}

/* Both decoders go on until the input is used up, `out` is full or a frame ends. */
static enum fault decode_zlib(struct section_stream *stream, ZSTD_outBuffer *out)
{
    struct inflate_state *state = stream->zlib;
    state->next_in = (uint8_t *)stream->input.data;
    state->avail_in = (uint32_t)stream->input.size;
    state->next_out = (uint8_t *)out->dst + out->pos;
    state->avail_out = (uint32_t)MIN(out->size - out->pos, MAX_STEP);
    if (isal_inflate(state) != ISAL_DECOMP_OK)
        return FAULT_CORRUPT;
    stream->input = (struct bytes){state->next_in, state->avail_in};
    out->pos = (size_t)(state->next_out - (uint8_t *)out->dst);
    stream->is_finished = state->block_state == ISAL_BLOCK_FINISH;
    return FAULT_NONE;
}

static enum fault decode_zstd(struct section_stream *stream, ZSTD_outBuffer *out)
{
    ZSTD_inBuffer in = {stream->input.data, stream->input.size, 0};
    size_t result = ZSTD_decompressStream(stream->zstd, out, &in);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return FAULT_NOMEM;
    if (ZSTD_isError(result))
        return FAULT_CORRUPT;
    stream->input = (struct bytes){stream->input.data + in.pos, in.size - in.pos};
    stream->is_finished = !result;
    return FAULT_NONE;
}

/* Linkers that compress in parallel write several zstd frames. zlib has one, and may be padded. */
static bool is_at_end(const struct section_stream *stream)
{
    bool has_input = stream->input.size || stream->taken < stream->storage.stored_size;
    return stream->is_finished && (stream->zlib || !has_input);
}

static bool fail_damaged(const struct section_stream *stream, struct error *error)
{
    return fail(error, FAULT_CORRUPT, "section %.100s is damaged: it does not decompress",
                stream->section->name);
}

/* Until `out` is full or the compressed data ends. */
static bool decode(struct section_stream *stream, ZSTD_outBuffer *out, struct error *error)
{
    while (out->pos < out->size && !is_at_end(stream)) {
        if (!stream->input.size) {
            size_t size = (size_t)MIN(stream->storage.stored_size - stream->taken, INPUT_SIZE);
            if (!take_stored(stream, stream->buffer, size, error))
                return false;
            stream->input = (struct bytes){stream->buffer, size};
        }
        size_t input_before = stream->input.size, output_before = out->pos;
        enum fault fault = stream->zlib ? decode_zlib(stream, out) : decode_zstd(stream, out);
        if (fault == FAULT_NOMEM)
            return fail_nomem(error);
        bool is_stuck = stream->input.size == input_before && out->pos == output_before;
        if (fault || (is_stuck && !is_at_end(stream)))
            return fail_damaged(stream, error);
    }
    return true;
}

bool section_stream_read(struct section_stream *stream, uint8_t *out, size_t size,
                         struct error *error)
{
    if (!stream->storage.is_compressed)
        return take_stored(stream, out, size, error);
    ZSTD_outBuffer wanted = {out, size, 0};
    if (!decode(stream, &wanted, error))
        return false;
    if (wanted.pos < size)
        return fail_damaged(stream, error);
    stream->given += size;
    if (stream->given < stream->storage.size)
        return true;

    uint8_t byte;
    ZSTD_outBuffer excess = {&byte, 1, 0};
    if (!decode(stream, &excess, error))
        return false;
    if (excess.pos)
        return fail_damaged(stream, error);
    return true;
}
