#include "ingest/inputs/digests.h"

#include <strings.h>

#include "ingest/inputs/library.h"

#define LIBNETTLE(F) F(nettle_md5) F(nettle_sha256)

static struct {
    LIBNETTLE(LIBRARY_FIELD)
} lib;

enum {
    MD5_HEX_SIZE = 2 * MD5_DIGEST_SIZE,
    SHA256_HEX_SIZE = 2 * SHA256_DIGEST_SIZE,
    RPM_LEAD_SIZE = 96,
    RPM_ENTRY_SIZE = 16,
    RPM_MAX_HEADERS_SIZE = 512 << 20,
    RPM_SIGNATURE_MD5 = 1004,  /* of the header and the payload */
    RPM_PAYLOAD_DIGEST = 5092, /* in hex */
};

static bool load_nettle(struct error *error)
{
    static const char *const names[] = {LIBNETTLE(LIBRARY_NAME) NULL};
    return library_load("libnettle.so.8", "libnettle8", names, &lib, error);
}

static void digest_start(struct digest *digest, const struct nettle_hash *hash, const char *hex)
{
    size_t size = 2 * (size_t)hash->digest_size;
    digest->hash = hash;
    hash->init(&digest->state);
    memcpy(digest->expected, hex, size);
    digest->expected[size] = 0;
}

void digest_add(struct digest *digest, struct bytes bytes)
{
    if (digest->hash && bytes.size)
        digest->hash->update(&digest->state, bytes.size, bytes.data);
}

bool digest_finish(struct digest *digest)
{
    const struct nettle_hash *hash = digest->hash;
    if (!hash)
        return true;
    uint8_t found[SHA256_DIGEST_SIZE];
    char hex[SHA256_HEX_SIZE + 1];
    hash->digest(&digest->state, hash->digest_size, found);
    hex_format((struct bytes){found, hash->digest_size}, hex);
    digest->hash = NULL;
    return !strcasecmp(hex, digest->expected);
}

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

/* The first `size` bytes of a tag's value, or none. */
static struct bytes rpm_value(struct rpm_header header, uint32_t wanted, size_t size)
{
    for (size_t at = 0; at < header.entries.size; at += RPM_ENTRY_SIZE) {
        struct reader entry = reader_at(header.entries, at, true);
        if (read_uint(&entry, 4) != wanted)
            continue;
        read_uint(&entry, 4); /* its type */
        struct reader value = reader_at(header.values, read_uint(&entry, 4), true);
        return read_bytes(&value, size);
    }
    return (struct bytes){0};
}

/* A package that was built in FIPS mode has no MD5. */
static bool start_payload(struct rpm_check *check, struct error *error)
{
    struct reader reader = reader_at(buffer_bytes(&check->headers), RPM_LEAD_SIZE, true);
    struct rpm_header signature = read_rpm_header(&reader);
    read_bytes(&reader, -signature.values.size % 8);
    struct bytes signed_part = {reader.at, reader_left(&reader)};
    struct rpm_header header = read_rpm_header(&reader);
    if (reader.failed)
        return true;
    check->is_in_payload = true;
    if (!load_nettle(error))
        return false;

    struct bytes md5 = rpm_value(signature, RPM_SIGNATURE_MD5, MD5_DIGEST_SIZE);
    struct bytes sha256 = rpm_value(header, RPM_PAYLOAD_DIGEST, SHA256_HEX_SIZE + 1);
    if (md5.size) {
        char hex[MD5_HEX_SIZE + 1];
        hex_format(md5, hex);
        digest_start(&check->digest, lib.nettle_md5, hex);
        digest_add(&check->digest, signed_part);
    } else if (sha256.size && strnlen((const char *)sha256.data, sha256.size) == SHA256_HEX_SIZE) {
        digest_start(&check->digest, lib.nettle_sha256, (const char *)sha256.data);
        digest_add(&check->digest, (struct bytes){reader.at, reader_left(&reader)});
    }
    return true;
}

bool rpm_check_add(struct rpm_check *check, struct bytes bytes, struct error *error)
{
    if (check->is_in_payload) {
        digest_add(&check->digest, bytes);
        return true;
    }
    put_bytes(&check->headers, bytes.data, bytes.size);
    if (check->headers.failed)
        return fail_nomem(error);
    if (check->headers.size > RPM_MAX_HEADERS_SIZE)
        return fail(error, FAULT_CORRUPT,
                    "the package is truncated or damaged: its headers do not end");
    return start_payload(check, error);
}

bool rpm_check_finish(struct rpm_check *check, struct error *error)
{
    return digest_finish(&check->digest) ||
           fail(error, FAULT_CORRUPT,
                "the package is truncated or damaged: it does not match its digest");
}

/* A line is a digest, a blank, a blank or a star, and a path. */
static const char *path_of(const char *line)
{
    const char *path = line + MD5_HEX_SIZE + 2;
    path += strncmp(path, "./", 2) ? 0 : 2;
    return path + (*path == '/');
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(path_of(*(const char *const *)left), path_of(*(const char *const *)right));
}

static int compare_with_line(const void *path, const void *line)
{
    return strcmp(path, path_of(*(const char *const *)line));
}

bool md5sums_index(struct md5sums *sums)
{
    put_u8(&sums->text, 0);
    if (sums->text.failed)
        return false;
    for (char *rest = (char *)sums->text.data, *line; (line = strsep(&rest, "\n"));) {
        bool is_sound = strspn(line, "0123456789abcdefABCDEF") == MD5_HEX_SIZE &&
                        line[MD5_HEX_SIZE] == ' ' && line[MD5_HEX_SIZE + 1];
        if (is_sound && !vec_push(&sums->lines, line))
            return false;
    }
    vec_sort(&sums->lines, compare_lines);
    return true;
}

void md5sums_clear(struct md5sums *sums)
{
    free(sums->text.data);
    free(sums->lines.items);
    *sums = (struct md5sums){0};
}

bool md5sums_expect(const struct md5sums *sums, const char *path, struct digest *ret,
                    struct error *error)
{
    ret->hash = NULL;
    if (!sums->lines.count)
        return true;
    const char *const *line = bsearch(path + 1, sums->lines.items, sums->lines.count,
                                      sizeof(*sums->lines.items), compare_with_line);
    if (!line)
        return true;
    if (!load_nettle(error))
        return false;
    digest_start(ret, lib.nettle_md5, *line);
    return true;
}
