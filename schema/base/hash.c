#include "schema/base/hash.h"

/* Compiled in, so that a machine that only queries needs no further library. */
#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#define XXH_STATIC_LINKING_ONLY
#include <stdlib.h>
#include <xxhash.h>

uint64_t hash64(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

static void put_canonical(XXH128_hash_t hash, uint8_t ret[HASH128_SIZE])
{
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, hash);
    memcpy(ret, canonical.digest, HASH128_SIZE);
}

void hash128(struct bytes bytes, uint8_t ret[HASH128_SIZE])
{
    put_canonical(XXH3_128bits(bytes.data, bytes.size), ret);
}

struct hasher {
    XXH3_state_t state;
};

struct hasher *hasher_create(void)
{
    struct hasher *hasher = aligned_alloc(_Alignof(struct hasher), sizeof(struct hasher));
    if (hasher)
        XXH3_128bits_reset(&hasher->state);
    return hasher;
}

void hasher_add(struct hasher *hasher, struct bytes bytes)
{
    XXH3_128bits_update(&hasher->state, bytes.data, bytes.size);
}

void hasher_result(const struct hasher *hasher, uint8_t ret[HASH128_SIZE])
{
    put_canonical(XXH3_128bits_digest(&hasher->state), ret);
}
