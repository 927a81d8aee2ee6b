#include "ingest/inputs/digests.h"

#include <strings.h>

#include "ingest/inputs/library.h"

#define LIBNETTLE(F) F(nettle_md5) F(nettle_sha256)

static struct {
    LIBNETTLE(LIBRARY_FIELD)
} lib;

enum { MD5_HEX_SIZE = 2 * MD5_DIGEST_SIZE, SHA256_HEX_SIZE = 2 * SHA256_DIGEST_SIZE };

static bool load_nettle(struct error *error)
{
    static const char *const names[] = {LIBNETTLE(LIBRARY_NAME) NULL};
    return library_load("libnettle.so.8", "libnettle8", names, &lib, error);
}

bool digest_start(struct digest *digest, enum digest_kind kind, const char *hex,
                  struct error *error)
{
    if (!load_nettle(error))
        return false;
    const struct nettle_hash *hash = kind == DIGEST_MD5 ? lib.nettle_md5 : lib.nettle_sha256;
    size_t size = 2 * (size_t)hash->digest_size;
    digest->hash = hash;
    hash->init(&digest->state);
    memcpy(digest->expected, hex, size);
    digest->expected[size] = 0;
    return true;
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
    return !line || digest_start(ret, DIGEST_MD5, *line, error);
}
