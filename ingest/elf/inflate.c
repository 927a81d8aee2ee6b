#include "ingest/elf/inflate.h"

#include <lzma.h>
#include <sys/mman.h>

#include "ingest/elf/open.h"
#include "ingest/elf/section_stream.h"

enum { XZ_MEMORY_LIMIT = 256 << 20 };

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

bool section_data_create(const struct elf_section *section, size_t size, struct section_data *ret,
                         struct error *error)
{
    uint8_t *memory = allocate(size);
    if (!memory)
        return fail(error, FAULT_NOMEM, "out of memory for the %zu bytes of section %.100s", size,
                    section->name);
    *ret = (struct section_data){{memory, size}, true};
    return true;
}

void section_data_clear(struct section_data *data)
{
    if (data->owned && data->bytes.size < HUGE_PAGE_SIZE)
        free((void *)data->bytes.data);
    else if (data->owned)
        munmap((void *)data->bytes.data, data->bytes.size);
    *data = (struct section_data){0};
}

/* The start of the huge page that holds a byte, or 0 if that is before the data's. */
static size_t page_start(const struct section_data *data, size_t offset)
{
    size_t excess = ((uintptr_t)data->bytes.data + offset) % HUGE_PAGE_SIZE;
    return offset - MIN(offset, excess);
}

static void advise(const struct section_data *data, size_t start, size_t end, int advice)
{
    if (data->owned && data->bytes.size >= HUGE_PAGE_SIZE && start < end)
        madvise((void *)(data->bytes.data + start), end - start, advice);
}

void section_data_fault_in(const struct section_data *data, size_t offset)
{
    size_t end = MIN(page_start(data, offset + HUGE_PAGE_SIZE), data->bytes.size);
    advise(data, page_start(data, offset), end, MADV_POPULATE_WRITE);
}

void section_data_release(const struct section_data *data, size_t start, size_t end)
{
    advise(data, page_start(data, start), page_start(data, end), MADV_DONTNEED);
}

static bool read_whole(struct section_stream *stream, const struct elf_section *section,
                       struct section_data *ret, struct error *error)
{
    if (!section_data_create(section, section_stream_size(stream), ret, error))
        return false;
    if (section_stream_read(stream, (uint8_t *)ret->bytes.data, ret->bytes.size, error))
        return true;
    section_data_clear(ret);
    return false;
}

bool section_load(const struct elf_file *file, const struct elf_section *section,
                  struct section_data *ret, struct error *error)
{
    *ret = (struct section_data){0};
    if (!section_is_compressed(file, section)) {
        struct bytes bytes = elf_section_bytes(file, section);
        if (!elf_file_check(file, error))
            return false;
        ret->bytes = bytes;
        return true;
    }
    struct section_stream *stream;
    if (!section_stream_open(file, section, &stream, error))
        return false;
    bool ok = read_whole(stream, section, ret, error);
    section_stream_close(stream);
    return ok;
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
    while (result == LZMA_OK && out.size <= inflated_size_limit(in.size) &&
           buffer_reserve(&out, 4096)) {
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
                MAX_INFLATION);
}
