#include "tools/live/core_file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "ingest/scratch.h"
#include "schema/base/path.h"
#include "schema/base/vec.h"

enum { PIECE_SIZE = 128 << 10 };

uint64_t core_file_extent(const struct stable_file *file, uint64_t offset, uint64_t size)
{
    uint64_t whole = (uint64_t)file->status.st_size;
    return offset < whole ? MIN(size, whole - offset) : 0;
}

bool core_file_read(struct stable_file *file, uint64_t offset, uint64_t size, struct buffer *ret,
                    struct error *error)
{
    size = core_file_extent(file, offset, size);
    buffer_reset(ret);
    if (size > PTRDIFF_MAX || !buffer_reserve(ret, (size_t)size))
        return fail_nomem(error);
    if (!stable_file_read(file, offset, ret->data, (size_t)size))
        return stable_file_check(file, error);
    ret->size = (size_t)size;
    return true;
}

static bool fail_scratch(struct error *error)
{
    return fail(error, FAULT_IO, "cannot unpack it in %s (set TMPDIR to change that): %s",
                temporary_directory(), strerror(errno));
}

/* Much of a dump is zeros, which are left as holes. */
static bool write_piece(int descriptor, struct bytes piece, off_t offset)
{
    if (!may_write_file_of((uint64_t)offset + piece.size))
        return false;
    if (piece.size && !*piece.data && !memcmp(piece.data, piece.data + 1, piece.size - 1))
        return true;
    for (size_t done = 0; done < piece.size;) {
        ssize_t size =
            pwrite(descriptor, piece.data + done, piece.size - done, offset + (off_t)done);
        if (size < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(size, 0);
    }
    return true;
}

struct unpacking {
    ZSTD_DCtx *zstd;
    struct buffer packed;
    uint8_t *piece;
    int descriptor;
    off_t size;
    bool is_other_kind; /* no ELF file, and so not read further */
};

static bool unpack_buffer(struct unpacking *work, struct error *error)
{
    ZSTD_inBuffer in = {work->packed.data, work->packed.size, 0};
    for (bool more = true; more && !work->is_other_kind;) {
        ZSTD_outBuffer out = {work->piece, PIECE_SIZE, 0};
        size_t code = ZSTD_decompressStream(work->zstd, &out, &in);
        if (ZSTD_isError(code))
            return fail(error, FAULT_CORRUPT, "it cannot be unpacked: %s", ZSTD_getErrorName(code));
        if (!write_piece(work->descriptor, (struct bytes){work->piece, out.pos}, work->size))
            return fail_scratch(error);
        work->is_other_kind =
            !work->size && memcmp(work->piece, ELFMAG, MIN(out.pos, SELFMAG)) != 0;
        work->size += (off_t)out.pos;
        more = in.pos < in.size || out.pos == out.size;
    }
    return true;
}

/* A stream that ends early gives a truncated dump. */
static bool unpack_all(struct unpacking *work, struct stable_file *file, struct error *error)
{
    if (!work->zstd || !work->piece)
        return fail_nomem(error);
    for (off_t at = 0; at < file->status.st_size && !work->is_other_kind; at += PIECE_SIZE) {
        if (!core_file_read(file, (uint64_t)at, PIECE_SIZE, &work->packed, error))
            return false;
        if (!unpack_buffer(work, error))
            return false;
    }
    if (!work->size)
        return fail(error, FAULT_CORRUPT, "it is truncated or empty: nothing can be unpacked");
    return !ftruncate(work->descriptor, work->size) || fail_scratch(error);
}

/* Put a scratch file in the place of a packed one. */
static bool unpack(struct stable_file *file, struct error *error)
{
    int descriptor = scratch_create(NULL);
    if (descriptor < 0)
        return errno == ENOMEM ? fail_nomem(error) : fail_scratch(error);
    struct unpacking work = {ZSTD_createDCtx(), .piece = malloc(PIECE_SIZE),
                             .descriptor = descriptor};
    bool ok = unpack_all(&work, file, error);
    ZSTD_freeDCtx(work.zstd);
    free(work.packed.data);
    free(work.piece);
    if (!ok) {
        close(descriptor);
        return false;
    }
    stable_file_close(file);
    return stable_file_adopt(descriptor, NULL, file, error);
}

static bool start(const char *path, struct stable_file *file, struct error *error)
{
    if (!stable_file_adopt(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), path, file, error))
        return false;
    if (!S_ISREG(file->status.st_mode))
        return fail(error, FAULT_FORMAT, "not a core dump: not a regular file");
    uint32_t magic = 0;
    if (!stable_file_read(file, 0, &magic, (size_t)core_file_extent(file, 0, sizeof(magic))))
        return stable_file_check(file, error);
    return le32toh(magic) != ZSTD_MAGICNUMBER || unpack(file, error);
}

bool core_file_open(const char *path, struct stable_file **ret, struct error *error)
{
    struct stable_file *file = malloc(sizeof(*file));
    if (!file)
        return fail_nomem(error);
    if (!start(path, file, error)) {
        core_file_close(file);
        return false;
    }
    *ret = file;
    return true;
}

void core_file_close(struct stable_file *file)
{
    if (file)
        stable_file_close(file);
    free(file);
}
