#include "ingest/inputs/rpm.h"

#include <sys/stat.h>

#include "schema/base/hash.h"
#include "schema/base/hash_table.h"

enum {
    RPM_LEAD_SIZE = 96,
    RPM_ENTRY_SIZE = 16,
    RPM_MAX_HEADERS_SIZE = 512 << 20,
    FILE_IS_GHOST = 1 << 6
};

enum {
    SIGNATURE_MD5 = 1004, /* of the header and the payload */
    TAG_MODES = 1030,
    TAG_SYMLINKS = 1036,
    TAG_FLAGS = 1037,
    TAG_DEVICES = 1095,
    TAG_INODES = 1096,
    TAG_DIRECTORY_NUMBERS = 1116,
    TAG_NAMES = 1117,
    TAG_DIRECTORIES = 1118,
    TAG_LONG_SIZES = 5008,
    TAG_PAYLOAD_DIGEST = 5092, /* in hex */
};

/* The signature and the header proper have one form. */
struct rpm_header {
    struct bytes entries, values;
};

static struct rpm_header read_rpm_header(struct reader *reader)
{
    read_bytes(reader, 8); /* a magic number */
    uint64_t count = read_uint(reader, 4), size = read_uint(reader, 4);
    struct bytes entries = read_bytes(reader, count * RPM_ENTRY_SIZE);
    return (struct rpm_header){entries, read_bytes(reader, size)};
}

struct rpm_headers {
    struct rpm_header signature, proper;
    struct bytes signed_part, payload;
};

/* False if they are not whole yet. */
static bool read_headers(const struct rpm *rpm, struct rpm_headers *ret)
{
    struct reader reader = reader_at(buffer_bytes(&rpm->headers), RPM_LEAD_SIZE, true);
    ret->signature = read_rpm_header(&reader);
    read_bytes(&reader, -ret->signature.values.size % 8);
    ret->signed_part = (struct bytes){reader.at, reader_left(&reader)};
    ret->proper = read_rpm_header(&reader);
    ret->payload = (struct bytes){reader.at, reader_left(&reader)};
    return !reader.failed;
}

/* A reader at a tag's values, and how many they are. */
struct values {
    struct reader reader;
    uint64_t count;
};

static struct values find_tag(struct rpm_header header, uint32_t wanted)
{
    for (size_t at = 0; at < header.entries.size; at += RPM_ENTRY_SIZE) {
        struct reader entry = reader_at(header.entries, at, true);
        if (read_uint(&entry, 4) != wanted)
            continue;
        read_uint(&entry, 4); /* its type */
        struct reader reader = reader_at(header.values, read_uint(&entry, 4), true);
        return (struct values){reader, read_uint(&entry, 4)};
    }
    return (struct values){reader_at(header.values, header.values.size, true), 0};
}

/* A package of format 6, or that was built in FIPS mode, has no MD5. */
static bool start_payload(struct rpm *rpm, struct error *error)
{
    struct rpm_headers headers;
    if (!read_headers(rpm, &headers))
        return true;
    rpm->is_in_payload = true;
    struct values tag = find_tag(headers.signature, SIGNATURE_MD5);
    struct bytes md5 = read_bytes(&tag.reader, MD5_DIGEST_SIZE);
    tag = find_tag(headers.proper, TAG_PAYLOAD_DIGEST);
    const char *sha256 = read_string(&tag.reader);
    char hex[2 * MD5_DIGEST_SIZE + 1];
    hex_format(md5, hex);
    if (!md5.size && strlen(sha256) != (size_t)2 * SHA256_DIGEST_SIZE)
        return true;
    if (!digest_start(&rpm->digest, md5.size ? DIGEST_MD5 : DIGEST_SHA256, md5.size ? hex : sha256,
                      error))
        return false;
    digest_add(&rpm->digest, md5.size ? headers.signed_part : headers.payload);
    return true;
}

bool rpm_add(struct rpm *rpm, struct bytes bytes, struct error *error)
{
    if (rpm->is_in_payload) {
        digest_add(&rpm->digest, bytes);
        return true;
    }
    put_bytes(&rpm->headers, bytes.data, bytes.size);
    if (rpm->headers.failed)
        return fail_nomem(error);
    if (rpm->headers.size > RPM_MAX_HEADERS_SIZE)
        return fail(error, FAULT_CORRUPT,
                    "the package is truncated or damaged: its headers do not end");
    return start_payload(rpm, error);
}

bool rpm_finish(struct rpm *rpm, struct error *error)
{
    return digest_finish(&rpm->digest) ||
           fail(error, FAULT_CORRUPT,
                "the package is truncated or damaged: it does not match its digest");
}

static bool list_damaged(struct error *error)
{
    return fail(error, FAULT_CORRUPT,
                "the package is truncated or damaged: its list of files cannot be read");
}

typedef VEC(const char *) directory_list;

static bool read_files(struct rpm *rpm, struct rpm_header header, const directory_list *directories,
                       struct error *error)
{
    struct values names = find_tag(header, TAG_NAMES);
    struct reader numbers = find_tag(header, TAG_DIRECTORY_NUMBERS).reader,
                  modes = find_tag(header, TAG_MODES).reader;
    struct reader sizes = find_tag(header, TAG_LONG_SIZES).reader,
                  symlinks = find_tag(header, TAG_SYMLINKS).reader;
    struct reader devices = find_tag(header, TAG_DEVICES).reader,
                  inodes = find_tag(header, TAG_INODES).reader;
    struct reader flags = find_tag(header, TAG_FLAGS).reader;
    for (uint32_t i = 0; i < names.count; i++) {
        uint64_t number = read_uint(&numbers, 4), mode = read_uint(&modes, 2),
                 size = read_uint(&sizes, 8);
        uint64_t device = read_uint(&devices, 4), inode = read_uint(&inodes, 4);
        bool is_ghost = read_uint(&flags, 4) & FILE_IS_GHOST;
        const char *name = read_string(&names.reader), *symlink = read_string(&symlinks);
        if (numbers.failed || modes.failed || sizes.failed || names.reader.failed ||
            number >= directories->count)
            return list_damaged(error);
        struct rpm_file file = {directories->items[number],
                                name,
                                S_ISLNK(mode) ? symlink : NULL,
                                S_ISREG(mode) || S_ISLNK(mode) ? size : 0,
                                S_ISREG(mode) && inode && !is_ghost ? device << 32 | inode : 0,
                                i,
                                S_ISREG(mode)};
        if (!vec_push(&rpm->files, file))
            return fail_nomem(error);
    }
    return true;
}

static bool has_inode(const uint32_t *number, const struct rpm *rpm, uint64_t inode)
{
    return rpm->files.items[*number - 1].inode == inode;
}

static bool join_hard_links(struct rpm *rpm)
{
    hash_index by_inode = {0};
    bool ok = true;
    for (size_t i = rpm->files.count; ok && i--;) {
        struct rpm_file *file = &rpm->files.items[i];
        uint64_t hash = hash_mix(0, file->inode);
        const uint32_t *last = hash_table_find(&by_inode, hash, has_inode, rpm, file->inode);
        if (last) {
            file->holder = *last - 1;
            file->size = 0;
        } else if (file->inode) {
            ok = hash_table_add(&by_inode, hash, (uint32_t)i + 1);
        }
    }
    hash_table_clear(&by_inode);
    return ok;
}

bool rpm_list_files(struct rpm *rpm, struct error *error)
{
    struct rpm_headers headers;
    if (!read_headers(rpm, &headers))
        return list_damaged(error);
    directory_list directories = {0};
    struct values tag = find_tag(headers.proper, TAG_DIRECTORIES);
    bool ok = true;
    for (; ok && tag.count && reader_left(&tag.reader); tag.count--)
        ok = vec_push(&directories, read_string(&tag.reader)) || fail_nomem(error);
    ok = ok && read_files(rpm, headers.proper, &directories, error) &&
         (join_hard_links(rpm) || fail_nomem(error));
    free(directories.items);
    return ok;
}

void rpm_clear(struct rpm *rpm)
{
    free(rpm->headers.data);
    free(rpm->files.items);
}
