/* The digests that an .rpm has of itself, and a .deb of its members. libarchive checks neither. */
#pragma once

#include <nettle/md5.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha2.h>

#include "schema/base/bytes.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"

/* A zeroed one expects nothing, and takes any bytes. */
struct digest {
    const struct nettle_hash *hash;
    union {
        struct md5_ctx md5;
        struct sha256_ctx sha256;
    } state;
    char expected[2 * SHA256_DIGEST_SIZE + 1]; /* in hex */
};

enum digest_kind { DIGEST_MD5, DIGEST_SHA256 };

/* `hex` has all the digits of that kind. */
bool digest_start(struct digest *digest, enum digest_kind kind, const char *hex,
                  struct error *error);
void digest_add(struct digest *digest, struct bytes bytes);

/* Whether the bytes were the expected ones. It then expects nothing again. */
bool digest_finish(struct digest *digest);

/* The lines of a .deb's md5sums file. Zero it. */
struct md5sums {
    struct buffer text;
    VEC(const char *) lines; /* by path */
};

/* Call it once `text` is whole. False when memory runs out. */
bool md5sums_index(struct md5sums *sums);
void md5sums_clear(struct md5sums *sums);

/* Have `ret` expect the member at this absolute path, or nothing if it is not listed. */
bool md5sums_expect(const struct md5sums *sums, const char *path, struct digest *ret,
                    struct error *error);
