/* XXH3, for checksums, made-up build ids and hash tables. Its values are part of the format. */
#pragma once

#include "schema/base/bytes.h"

enum { HASH128_SIZE = 16 };

uint64_t hash64(const void *data, size_t size, uint64_t seed);

/* In the byte order that `xxhsum -H2` prints. */
void hash128(struct bytes bytes, uint8_t ret[HASH128_SIZE]);

/* The same for bytes that come in pieces. NULL when memory runs out; free() releases it. */
struct hasher *hasher_create(void);
void hasher_add(struct hasher *hasher, struct bytes bytes);
void hasher_result(const struct hasher *hasher, uint8_t ret[HASH128_SIZE]);

/* Fold a word into a hash-table key. Never stored. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}
