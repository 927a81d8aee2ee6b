#include "ingest/elf/lazy_copy.h"

#include <sys/mman.h>

#include "schema/base/vec.h"

/* Pieces are small, since a warm start wants only headers. One lock guards a stretch of them, which
 * is a huge page, so that threads can load different sections at once. */
enum { PIECE_SIZE = 4 << 10, STRETCH_SIZE = 2 << 20, STRETCH_PIECES = STRETCH_SIZE / PIECE_SIZE };

static size_t mapped_size(size_t size)
{
    return (size / PIECE_SIZE + 1) * PIECE_SIZE;
}

struct lazy_copy *lazy_copy_create(struct stable_file *file, uint64_t start, uint64_t size)
{
    struct lazy_copy *copy = NULL;
    atomic_uint *counts = NULL;
    void *data = MAP_FAILED;
    if (size < PTRDIFF_MAX) {
        copy = calloc(1, sizeof(*copy) + ((size_t)size / PIECE_SIZE + 1) * sizeof(atomic_bool));
        counts = calloc((size_t)size / STRETCH_SIZE + 2, sizeof(*counts));
    }
    if (copy && counts)
        data = mmap(NULL, mapped_size((size_t)size), PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED) {
        free(copy);
        free(counts);
        stable_file_close(file);
        return NULL;
    }
    /* Or reading a header would clear two megabytes. */
    if (size >= STRETCH_SIZE)
        madvise(data, mapped_size((size_t)size), MADV_NOHUGEPAGE);
    copy->file = *file;
    copy->start = start;
    copy->size = (size_t)size;
    copy->data = data;
    copy->loaded_counts = counts;
    for (size_t i = 0; i < LAZY_COPY_LOCKS; i++)
        pthread_mutex_init(&copy->locks[i], NULL);
    return copy;
}

void lazy_copy_destroy(struct lazy_copy *copy)
{
    if (!copy)
        return;
    munmap(copy->data, mapped_size(copy->size));
    stable_file_close(&copy->file);
    free(copy->loaded_counts);
    free(copy);
}

/* Stretches start where huge pages do, so the first lacks this many pieces. */
static size_t lead_of(const struct lazy_copy *copy)
{
    return (uintptr_t)copy->data % STRETCH_SIZE / PIECE_SIZE;
}

static size_t stretch_of(const struct lazy_copy *copy, size_t piece)
{
    return (lead_of(copy) + piece) / STRETCH_PIECES;
}

static size_t stretch_end(const struct lazy_copy *copy, size_t piece)
{
    return (stretch_of(copy, piece) + 1) * STRETCH_PIECES - lead_of(copy);
}

static void read_pieces(struct lazy_copy *copy, size_t first, size_t end)
{
    size_t offset = first * PIECE_SIZE, size = MIN(end * PIECE_SIZE, copy->size) - offset;
    /* Faulting in small pages one by one would cost more than reading. */
    if (size == STRETCH_SIZE)
        madvise(copy->data + offset, size, MADV_HUGEPAGE);
    if (end - first > 4)
        madvise(copy->data + offset, size, MADV_POPULATE_WRITE);
    if (!stable_file_read(&copy->file, copy->start + offset, copy->data + offset, size))
        memset(copy->data + offset, 0, size);
    for (size_t piece = first; piece < end; piece++)
        atomic_store_explicit(&copy->is_loaded[piece], true, memory_order_release);
    copy->loaded_counts[stretch_of(copy, first)] += (unsigned)(end - first);
}

static bool is_loaded(const struct lazy_copy *copy, size_t piece)
{
    return atomic_load_explicit(&copy->is_loaded[piece], memory_order_acquire);
}

/* At least `end` if there is none. */
static size_t first_absent(const struct lazy_copy *copy, size_t piece, size_t end)
{
    while (piece < end && is_loaded(copy, piece)) {
        bool is_whole = copy->loaded_counts[stretch_of(copy, piece)] == STRETCH_PIECES;
        piece = is_whole ? stretch_end(copy, piece) : piece + 1;
    }
    return piece;
}

void lazy_copy_load(struct lazy_copy *copy, size_t offset, size_t size)
{
    size_t piece = offset / PIECE_SIZE, end = size ? (offset + size - 1) / PIECE_SIZE + 1 : piece;
    while ((piece = first_absent(copy, piece, end)) < end) {
        pthread_mutex_t *lock = &copy->locks[stretch_of(copy, piece) % LAZY_COPY_LOCKS];
        pthread_mutex_lock(lock);
        size_t absent_end = piece, limit = MIN(end, stretch_end(copy, piece));
        while (absent_end < limit && !is_loaded(copy, absent_end))
            absent_end++;
        if (absent_end > piece)
            read_pieces(copy, piece, absent_end);
        pthread_mutex_unlock(lock);
        piece = absent_end;
    }
}
