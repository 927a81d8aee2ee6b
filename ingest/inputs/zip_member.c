#include "ingest/inputs/zip_member.h"

#include <elf.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/base/vec.h"
#include "schema/base/words.h"

enum { PAGE = 4096, HEADER_SIZE = 30, MAX_HEADER_SIZE = HEADER_SIZE + PATH_MAX + UINT16_MAX };
enum { SIGNATURE = 0x04034b50, SIZE_COMES_LATER = 8, STORED = 0 };

bool is_named_like_apk(const char *path)
{
    struct bytes text = bytes_of_string(path);
    return take_suffix(&text, ".apk") || take_suffix(&text, ".zip");
}

/* Whether `bytes` are the local header of a stored member, whole, and nothing more. */
static bool parse_header(struct bytes bytes, struct bytes *ret_name, uint64_t *ret_size)
{
    struct reader in = reader_at(bytes, 0, false);
    if (read_uint(&in, 4) != SIGNATURE)
        return false;
    read_uint(&in, 2); /* the version */
    uint64_t flags = read_uint(&in, 2), method = read_uint(&in, 2);
    read_bytes(&in, 12); /* time, checksum and packed size */
    uint64_t size = read_uint(&in, 4), name_size = read_uint(&in, 2), padding = read_uint(&in, 2);
    *ret_name = read_bytes(&in, name_size);
    *ret_size = flags & SIZE_COMES_LATER ? UINT64_MAX : size;
    return method == STORED && !in.failed && reader_left(&in) == padding;
}

static bool describe_member(int descriptor, const char *path, struct zip_member *member)
{
    size_t size = (size_t)MIN(member->start, MAX_HEADER_SIZE);
    uint8_t *before = malloc(size);
    struct bytes name;
    bool is_found = false;
    if (before && pread(descriptor, before, size, (off_t)(member->start - size)) == (ssize_t)size)
        for (size_t length = HEADER_SIZE; length <= size && !is_found; length++)
            is_found =
                parse_header((struct bytes){before + size - length, length}, &name, &member->size);
    if (is_found)
        snprintf(member->path, sizeof(member->path), "%s!/%.*s", path, (int)name.size, name.data);
    free(before);
    return is_found;
}

bool zip_member_at(int descriptor, const char *path, uint64_t offset, struct zip_member *ret)
{
    struct stat status;
    if (fstat(descriptor, &status) || !S_ISREG(status.st_mode) ||
        offset >= (uint64_t)status.st_size)
        return false;
    for (ret->start = offset / PAGE * PAGE; ret->start; ret->start -= PAGE) {
        char magic[SELFMAG];
        if (pread(descriptor, magic, SELFMAG, (off_t)ret->start) != SELFMAG)
            return false;
        if (!memcmp(magic, ELFMAG, SELFMAG) && describe_member(descriptor, path, ret)) {
            ret->size = MIN(ret->size, (uint64_t)status.st_size - ret->start);
            return offset - ret->start < ret->size;
        }
    }
    return false;
}
