#include "ingest/elf/inflate.h"

#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "ingest/elf/open.h"

enum {
    COMPRESS_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which Debian 12's elf.h lacks */
    /* Deflate cannot pass 1,032 to 1, and real DWARF stays below 50 with any method. */
    MAX_RATIO = 1100,
    RATIO_SLACK = 16 << 20,
    HUGE_PAGE_SIZE = 2 << 20,
    XZ_MEMORY_LIMIT = 256 << 20,
};

struct compressed {
    uint64_t method, size;
    uint64_t offset, stored_size; /* of the stream, in the file */
};

static bool is_compressed(const struct elf_file *file, const struct elf_section *section,
                          struct compressed *ret)
{
    size_t size = elf_section_size(file, section);
    if (!size)
        return false;
    struct bytes bytes =
        elf_file_bytes(file, section->header.sh_offset, MIN(size, sizeof(Elf64_Chdr)));
    struct reader reader = reader_at(bytes, 0, file->big_endian);
    if (section->header.sh_flags & SHF_COMPRESSED) {
        ret->method = read_uint(&reader, 4);
        read_bytes(&reader, file->address_size - 4U);
        ret->size = read_uint(&reader, file->address_size);
        read_bytes(&reader, file->address_size);
    } else if (bytes.size >= 12 && !strncmp(section->name, ".zdebug", 7) &&
               !memcmp(bytes.data, "ZLIB", 4)) {
        reader = reader_at(bytes, 4, true);
        ret->method = ELFCOMPRESS_ZLIB;
        ret->size = read_uint(&reader, 8);
    } else {
        return false;
    }
    size_t header_size = bytes.size - reader_left(&reader);
    ret->offset = section->header.sh_offset + header_size;
    ret->stored_size = size - header_size;
    return true;
}

static uint64_t size_limit(size_t stored_size)
{
    return (uint64_t)stored_size * MAX_RATIO + RATIO_SLACK;
}

/* Faulting in small pages would cost a third as much as inflating. */
static uint8_t *allocate(size_t size)
{
    if (size < HUGE_PAGE_SIZE)
        return malloc(MAX(size, 1));
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

void section_data_clear(struct section_data *data)
{
    if (data->owned && data->bytes.size < HUGE_PAGE_SIZE)
        free((void *)data->bytes.data);
    else if (data->owned)
        munmap((void *)data->bytes.data, data->bytes.size);
    *data = (struct section_data){0};
}

static enum fault inflate_into(const struct compressed *in, struct bytes stored, uint8_t *out)
{
    if (in->method == COMPRESS_ZSTD) {
        size_t size = ZSTD_decompress(out, in->size, stored.data, stored.size);
        if (ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation)
            return FAULT_NOMEM;
        return size == in->size ? FAULT_NONE : FAULT_CORRUPT;
    }
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        return FAULT_NOMEM;
    enum libdeflate_result result =
        libdeflate_zlib_decompress(decompressor, stored.data, stored.size, out, in->size, NULL);
    libdeflate_free_decompressor(decompressor);
    return result == LIBDEFLATE_SUCCESS ? FAULT_NONE : FAULT_CORRUPT;
}

bool section_reserve(const struct elf_file *file, const struct elf_section *section,
                     struct section_data *ret, struct error *error)
{
    struct compressed in;
    if (!is_compressed(file, section, &in)) {
        size_t size = elf_section_size(file, section);
        const uint8_t *start = size ? file->memory + section->header.sh_offset : NULL;
        *ret = (struct section_data){{start, size}, false};
        return true;
    }
    if (in.method != ELFCOMPRESS_ZLIB && in.method != COMPRESS_ZSTD)
        return fail(error, FAULT_CORRUPT, "section %.100s has the unknown compression type %llu",
                    section->name, (unsigned long long)in.method);
    if (in.size > size_limit((size_t)in.stored_size) || in.size > PTRDIFF_MAX)
        return fail(error, FAULT_CORRUPT,
                    "section %.100s is damaged: its %zu compressed bytes claim a size of %llu, "
                    "above the limit of %d to 1",
                    section->name, (size_t)in.stored_size, (unsigned long long)in.size, MAX_RATIO);
    uint8_t *out = allocate(in.size);
    if (!out)
        return fail(error, FAULT_NOMEM, "out of memory for the %llu bytes of section %.100s",
                    (unsigned long long)in.size, section->name);
    *ret = (struct section_data){{out, in.size}, true};
    return true;
}

bool section_fill(const struct elf_file *file, const struct elf_section *section,
                  const struct section_data *data, struct error *error)
{
    struct compressed in;
    if (!data->owned || !is_compressed(file, section, &in)) {
        elf_section_bytes(file, section);
        return elf_file_check(file, error);
    }
    struct bytes stored = elf_file_bytes(file, in.offset, in.stored_size);
    enum fault fault = inflate_into(&in, stored, (uint8_t *)data->bytes.data);
    elf_file_release(file, stored);
    if (!elf_file_check(file, error))
        return false;
    if (fault == FAULT_CORRUPT)
        return fail(error, fault, "section %.100s is damaged: it does not decompress",
                    section->name);
    return !fault || fail_nomem(error);
}

bool section_load(const struct elf_file *file, const struct elf_section *section,
                  struct section_data *ret, struct error *error)
{
    if (!section_reserve(file, section, ret, error))
        return false;
    if (section_fill(file, section, ret, error))
        return true;
    section_data_clear(ret);
    return false;
}

void section_data_fault_in(const struct section_data *data)
{
    /* In steps, since each holds a lock that the other threads' allocations wait for. */
    for (size_t at = 0; data->owned && at + HUGE_PAGE_SIZE <= data->bytes.size;
         at += HUGE_PAGE_SIZE)
        if (madvise((void *)(data->bytes.data + at), HUGE_PAGE_SIZE, MADV_POPULATE_WRITE))
            break;
}

bool section_open_xz(const struct elf_file *file, const struct elf_section *section,
                     struct elf_file **ret, struct error *error)
{
    struct bytes in = elf_section_bytes(file, section);
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, XZ_MEMORY_LIMIT, 0);
    stream.next_in = in.data;
    stream.avail_in = in.size;
    struct buffer out = {0};
    while (result == LZMA_OK && out.size <= size_limit(in.size) && buffer_reserve(&out, 4096)) {
        stream.next_out = out.data + out.size;
        stream.avail_out = out.capacity - out.size;
        result = lzma_code(&stream, LZMA_FINISH);
        out.size = (size_t)stream.total_out;
    }
    lzma_end(&stream);
    if (result == LZMA_STREAM_END)
        return elf_file_adopt(file->path, out.data, out.size, ret, error);
    free(out.data);
    if (out.failed || result == LZMA_MEM_ERROR)
        return fail_nomem(error);
    return fail(error, FAULT_CORRUPT, "it does not decompress within the limit of %d to 1",
                MAX_RATIO);
}
