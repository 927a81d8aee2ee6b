#include "ingest/traces/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ingest/inputs/gunzip.h"
#include "ingest/scratch.h"
#include "ingest/stable_file.h"
#include "ingest/traces/guarded_map.h"
#include "schema/base/path.h"
#include "schema/base/vec.h"

enum { RESIDENT_SIZE = 16 << 20 };
enum { READ_SIZE = 256 << 10, HEAD_SIZE = 4096, IMAGE_IN_MEMORY_SIZE = 64 << 20 };

struct stream {
    int descriptor;
    char *path;
    bool is_file;       /* regular, and opened by its path */
    bool is_copy;       /* in a temporary file, which nobody else can change */
    struct stat status; /* when it was opened */
    uint64_t head_hash; /* of its first bytes then */
    size_t head_size;
    bool grows;
    struct buffer held;
    size_t at;               /* in `held` */
    bool is_mapped;          /* `held` is the whole file */
    size_t hashed, released; /* of that, and from memory */
    uint64_t offset;
    bool ended, was_cut;
    struct hasher *hasher; /* of all that has been read, or NULL */
    struct gunzip *gunzip;
    struct buffer packed; /* what was read before it showed to be gzip, and then each next read */
};

/* 0 if they cannot be read. */
static uint64_t hash_of_head(const struct stream *stream)
{
    uint8_t head[HEAD_SIZE];
    ssize_t size = pread(stream->descriptor, head, stream->head_size, 0);
    return size > 0 && (size_t)size == stream->head_size ? hash64(head, stream->head_size, 0) : 0;
}

/* A recorder that is still at work only appends. */
static bool has_only_grown(struct stream *stream)
{
    struct stat now;
    if (fstat(stream->descriptor, &now) || now.st_size < stream->status.st_size ||
        (now.st_size == stream->status.st_size && !stream->grows))
        return false;
    if (!stream->head_hash || hash_of_head(stream) != stream->head_hash)
        return false;
    stream->grows = true;
    stream->status = now;
    return true;
}

bool stream_check(struct stream *stream, struct error *error)
{
    if (stream->is_mapped && guarded_map_has_holes(stream->held.data))
        return fail_changed(error);
    return stream->is_copy ||
           !file_has_changed(stream->descriptor, stream->path, &stream->status) ||
           has_only_grown(stream) || fail_changed(error);
}

/* Let the mapping's pages before `end` go. */
static void release_pages(struct stream *stream, size_t end)
{
    while (stream->released < end) {
        size_t start = stream->released;
        stream->released = MIN(start + RESIDENT_SIZE, end);
        if (stream->hasher && !stream->is_copy && stream->hashed < stream->released) {
            hasher_add(stream->hasher, (struct bytes){stream->held.data + stream->hashed,
                                                      stream->released - stream->hashed});
            stream->hashed = stream->released;
        }
        madvise(stream->held.data, stream->released, MADV_DONTNEED);
    }
}

static bool read_more(struct stream *stream, struct buffer *into, size_t *ret_size,
                      struct error *error)
{
    if (!buffer_reserve(into, READ_SIZE))
        return fail_nomem(error);
    ssize_t size;
    while ((size = read(stream->descriptor, into->data + into->size, READ_SIZE)) < 0)
        if (errno != EINTR)
            return fail(error, FAULT_IO, "%s", strerror(errno));
    if (!stream_check(stream, error))
        return false;
    *ret_size = (size_t)size;
    into->size += *ret_size;
    return true;
}

static bool next_packed(void *context, struct bytes *ret, struct error *error)
{
    struct stream *stream = context;
    size_t size;
    if (!stream->packed.size && !read_more(stream, &stream->packed, &size, error))
        return false;
    *ret = buffer_bytes(&stream->packed);
    stream->packed.size = 0;
    return true;
}

static bool fetch(struct stream *stream, struct error *error)
{
    struct bytes more = {0};
    if (!stream->gunzip) {
        if (!read_more(stream, &stream->held, &more.size, error))
            return false;
    } else if (gunzip_read(stream->gunzip, &more, error)) {
        put_bytes(&stream->held, more.data, more.size);
    } else if (!(stream->was_cut = gunzip_ended_early(stream->gunzip))) {
        return false;
    }
    stream->ended = !more.size;
    if (stream->held.failed)
        return fail_nomem(error);
    /* A copy was hashed as it was made. */
    const uint8_t *end = stream->held.data + stream->held.size;
    if (stream->hasher && !stream->is_copy)
        hasher_add(stream->hasher, (struct bytes){end - more.size, more.size});
    return true;
}

bool stream_begin_digest(struct stream *stream, struct error *error)
{
    if (!(stream->hasher = hasher_create()))
        return fail_nomem(error);
    hasher_add(stream->hasher, buffer_bytes(&stream->held));
    return true;
}

bool stream_end_digest(struct stream *stream, uint8_t ret[HASH128_SIZE], struct error *error)
{
    uint64_t skipped;
    if (!stream->is_copy && !stream_discard(stream, UINT64_MAX, &skipped, error))
        return false;
    if (stream->is_mapped)
        release_pages(stream, stream->held.size);
    hasher_result(stream->hasher, ret);
    return stream_check(stream, error);
}

bool stream_peek(struct stream *stream, size_t size, struct bytes *ret, struct error *error)
{
    struct buffer *held = &stream->held;
    if (stream->is_mapped && stream->at > stream->released + 2 * (size_t)RESIDENT_SIZE)
        release_pages(stream, (stream->at / RESIDENT_SIZE - 1) * RESIDENT_SIZE);
    if (held->size - stream->at < size && !stream->ended && stream->at) {
        memmove(held->data, held->data + stream->at, held->size - stream->at);
        held->size -= stream->at;
        stream->at = 0;
    }
    while (held->size - stream->at < size && !stream->ended)
        if (!fetch(stream, error))
            return false;
    *ret = (struct bytes){held->data + stream->at, held->size - stream->at};
    return true;
}

bool stream_map(struct stream *stream)
{
    struct stat status;
    uint64_t read = stream->offset + (stream->held.size - stream->at);
    if (stream->is_mapped || !stream->is_file || !stream_status(stream, &status) ||
        (uint64_t)status.st_size <= read || (uint64_t)status.st_size > SIZE_MAX / 4)
        return stream->is_mapped;
    uint8_t *data = guarded_map(stream->descriptor, (size_t)status.st_size);
    if (!data)
        return false;
    free(stream->held.data);
    stream->held = (struct buffer){data, .size = (size_t)status.st_size};
    stream->at = (size_t)stream->offset;
    stream->hashed = (size_t)read;
    return stream->is_mapped = stream->ended = true;
}

void stream_skip(struct stream *stream, size_t size)
{
    stream->at += size;
    stream->offset += size;
}

bool stream_discard(struct stream *stream, uint64_t size, uint64_t *ret_skipped,
                    struct error *error)
{
    for (*ret_skipped = 0; *ret_skipped < size;) {
        struct bytes next;
        if (!stream_peek(stream, 1, &next, error))
            return false;
        if (!next.size)
            break;
        size_t step = (size_t)MIN(next.size, size - *ret_skipped);
        stream_skip(stream, step);
        *ret_skipped += step;
    }
    return true;
}

uint64_t stream_offset(const struct stream *stream)
{
    return stream->offset;
}

bool stream_status(const struct stream *stream, struct stat *ret)
{
    return !fstat(stream->descriptor, ret) && S_ISREG(ret->st_mode);
}

void stream_times(const struct stream *stream, struct timespec *ret_created,
                  struct timespec *ret_modified)
{
    struct statx status;
    *ret_created = *ret_modified = (struct timespec){0};
    if (statx(stream->descriptor, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) ||
        !S_ISREG(status.stx_mode))
        return;
    *ret_modified = (struct timespec){status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec};
    if (status.stx_mask & STATX_BTIME)
        *ret_created = (struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
}

bool stream_was_cut(const struct stream *stream)
{
    return stream->was_cut;
}

static bool start(struct stream *stream, const char *path, struct error *error)
{
    bool is_input = !strcmp(path, "-");
    struct stat status;
    /* As `perf record --threads` and `--kcore` write it. */
    bool is_directory = !is_input && !stat(path, &status) && S_ISDIR(status.st_mode);
    stream->descriptor = -1;
    if (asprintf(&stream->path, is_directory ? "%s/data" : "%s", path) < 0)
        stream->path = NULL;
    if (!stream->path || !buffer_reserve(&stream->held, READ_SIZE))
        return fail_nomem(error);
    if (is_directory && (stat(stream->path, &status) || !S_ISREG(status.st_mode)))
        return fail(error, FAULT_FORMAT, "it is a directory, not a recording");
    stream->descriptor = is_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : open(stream->path, O_RDONLY | O_CLOEXEC);
    if (stream->descriptor < 0 || fstat(stream->descriptor, &stream->status))
        return fail(error, FAULT_IO, "%s", strerror(errno));
    stream->is_file = !is_input && S_ISREG(stream->status.st_mode);
    stream->head_size = (size_t)MIN(stream->status.st_size, HEAD_SIZE);
    stream->head_hash = hash_of_head(stream);
    struct bytes head;
    if (!stream_peek(stream, 3, &head, error))
        return false;
    if (head.size < 3 || memcmp(head.data, "\x1f\x8b\x08", 3) != 0)
        return true;
    stream->packed = stream->held;
    stream->held = (struct buffer){0};
    stream->is_file = false;
    return (buffer_reserve(&stream->held, READ_SIZE) || fail_nomem(error)) &&
           gunzip_create("file", next_packed, stream, &stream->gunzip, error);
}

bool stream_open(const char *path, struct stream **ret, struct error *error)
{
    struct stream *stream = calloc(1, sizeof(*stream));
    if (!stream)
        return fail_nomem(error);
    if (!start(stream, path, error)) {
        stream_close(stream);
        return false;
    }
    *ret = stream;
    return true;
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    if (stream->descriptor >= 0)
        close(stream->descriptor);
    gunzip_destroy(stream->gunzip);
    free(stream->path);
    if (stream->is_mapped)
        guarded_unmap(stream->held.data);
    else
        free(stream->held.data);
    free(stream->packed.data);
    free(stream->hasher);
    free(stream);
}

static bool copy_rest(struct stream *stream, int descriptor, const char *path, struct error *error)
{
    for (struct bytes next; stream_peek(stream, 1, &next, error);) {
        if (!next.size)
            return true;
        ssize_t size = write(descriptor, next.data, next.size);
        if (size < 0 && errno != EINTR)
            return fail(error, FAULT_IO, "cannot copy it to %s: %s", path, strerror(errno));
        stream_skip(stream, (size_t)MAX(size, 0));
    }
    return false;
}

static bool become_copy(struct stream *stream, struct error *error)
{
    char *path;
    int copy = scratch_create(&path);
    if (copy < 0 && errno == ENOMEM)
        return fail_nomem(error);
    if (copy < 0)
        return fail(error, FAULT_IO, "cannot copy it to %s (set TMPDIR to change that): %s",
                    temporary_directory(), strerror(errno));
    bool ok = copy_rest(stream, copy, path, error);
    free(stream->path);
    stream->path = path;
    stream->is_file = stream->is_copy = true;
    close(stream->descriptor);
    gunzip_destroy(stream->gunzip);
    stream->gunzip = NULL;
    stream->descriptor = copy;
    stream->offset = stream->at = stream->held.size = 0;
    stream->ended = false;
    lseek(copy, 0, SEEK_SET);
    return ok;
}

bool stream_as_file(struct stream *stream, struct stream_file *ret, struct error *error)
{
    struct stat status = stream->status;
    if (!stream->is_file && !become_copy(stream, error))
        return false;
    if (stream->is_copy && fstat(stream->descriptor, &status))
        return fail(error, FAULT_IO, "%s", strerror(errno));
    *ret = (struct stream_file){stream->descriptor, stream->path, (uint64_t)status.st_size};
    return true;
}

static bool read_rest(struct stream *stream, uint8_t *image, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        struct bytes next;
        if (!stream_peek(stream, 1, &next, error))
            return false;
        if (!next.size || next.size > size - done)
            return fail_changed(error);
        memcpy(image + done, next.data, next.size);
        stream_skip(stream, next.size);
        done += next.size;
    }
    return true;
}

/* Only a copy is safe to map. A small file is not worth one. */
bool stream_as_image(struct stream *stream, uint8_t **ret, struct error *error)
{
    struct stream_file file;
    if (!stream_as_file(stream, &file, error))
        return false;
    if (!stream->is_copy && file.size > IMAGE_IN_MEMORY_SIZE && !become_copy(stream, error))
        return false;
    size_t size = (size_t)file.size;
    int flags = MAP_PRIVATE | MAP_NORESERVE | (stream->is_copy ? 0 : MAP_ANONYMOUS);
    uint8_t *image = mmap(NULL, size, PROT_READ | PROT_WRITE, flags,
                          stream->is_copy ? stream->descriptor : -1, 0);
    if (image == MAP_FAILED)
        return fail(error, FAULT_IO, "%s", strerror(errno));
    if (!stream->is_copy && !read_rest(stream, image, size, error)) {
        munmap(image, size);
        return false;
    }
    *ret = image;
    return true;
}
