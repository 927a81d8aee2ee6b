/* A core dump's bytes, from a file that may be compressed with zstd. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "schema/path.h"
#include "tools/live/core.h"

enum { PIECE_SIZE = 128 << 10 };

static bool map_descriptor(int descriptor, struct bytes *ret, struct error *error)
{
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status))
        return fail(error, FAULT_IO, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return fail(error, FAULT_FORMAT, "not a core dump: not a regular file");
    size_t size = (size_t)status.st_size;
    void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    if (data == MAP_FAILED)
        return fail(error, FAULT_IO, "%s", strerror(errno));
    *ret = (struct bytes){data, size};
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

/* A stream that ends early gives a truncated dump. One that is no ELF file is not read further. */
static bool unpack(struct bytes packed, int descriptor, struct error *error)
{
    ZSTD_DCtx *zstd = ZSTD_createDCtx();
    uint8_t *piece = malloc(PIECE_SIZE);
    ZSTD_inBuffer in = {packed.data, packed.size, 0};
    bool ok = (zstd && piece) || fail_nomem(error);
    off_t size = 0;
    for (bool more = true; ok && more;) {
        ZSTD_outBuffer out = {piece, PIECE_SIZE, 0};
        size_t code = ZSTD_decompressStream(zstd, &out, &in);
        if (ZSTD_isError(code))
            ok = fail(error, FAULT_CORRUPT, "it cannot be unpacked: %s", ZSTD_getErrorName(code));
        else if (!write_piece(descriptor, (struct bytes){piece, out.pos}, size))
            ok = fail_scratch(error);
        more = (in.pos < in.size || out.pos == out.size) &&
               (size || !memcmp(piece, ELFMAG, MIN(out.pos, SELFMAG)));
        size += (off_t)out.pos;
    }
    free(piece);
    ZSTD_freeDCtx(zstd);
    return ok &&
           (size ||
            fail(error, FAULT_CORRUPT, "it is truncated or empty: nothing can be unpacked")) &&
           (!ftruncate(descriptor, size) || fail_scratch(error));
}

static bool map_unpacked(struct bytes packed, struct bytes *ret, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/symlite-XXXXXX", temporary_directory());
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return fail_scratch(error);
    unlink(path);
    bool ok = unpack(packed, descriptor, error) && map_descriptor(descriptor, ret, error);
    close(descriptor);
    return ok;
}

bool core_file_map(const char *path, struct bytes *ret, struct error *error)
{
    struct bytes file = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool ok = map_descriptor(descriptor, &file, error);
    if (descriptor >= 0)
        close(descriptor);
    struct reader head = reader_at(file, 0, false);
    if (read_uint(&head, 4) != ZSTD_MAGICNUMBER) {
        *ret = file;
        return ok;
    }
    ok = map_unpacked(file, ret, error);
    core_file_unmap(file);
    return ok;
}

void core_file_unmap(struct bytes file)
{
    if (file.size)
        munmap((void *)file.data, file.size);
}
