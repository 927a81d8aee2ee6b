/* Build ids, and the ways in which people and tools spell them. */
#pragma once

#include "schema/base/bytes.h"

enum { BUILD_ID_MAX_SIZE = 256, BUILD_ID_HEX_SIZE = 2 * BUILD_ID_MAX_SIZE + 1 };

/* An id of size 0 is that of no build. A Go build id is held as its text. */
struct build_id {
    size_t size;
    uint8_t data[BUILD_ID_MAX_SIZE];
};

static inline struct bytes build_id_bytes(const struct build_id *id)
{
    return (struct bytes){id->data, id->size};
}

/* An id with its hash, which a join computes only when the id changes. */
struct build_key {
    struct build_id id;
    uint64_t hash;
};

void build_key_finish(struct build_key *key);

static inline struct build_key build_key_of(const struct build_id *id)
{
    struct build_key key = {*id, 0};
    build_key_finish(&key);
    return key;
}

/* Zeros beyond BUILD_ID_MAX_SIZE are padding; anything else there makes it the id of no build. */
void build_id_set(struct build_id *id, struct bytes bytes);

/* Read hex in either case, with or without dashes or 0x, or a Go build id, which has a '/'.
 * False if `text` is neither. */
bool build_id_parse(struct bytes text, struct build_id *ret);

/* The size without trailing zeros, but at least 1: the shortest id that this may be, padded. */
size_t build_id_unpadded_size(const struct build_id *id);

/* Whether the bytes are the text of a Go build id. */
bool build_id_is_go(const struct build_id *id);

/* Whether it is as the go command writes them: hashes in URL-safe base64, between slashes. */
bool build_id_has_go_form(const struct build_id *id);

/* The id under which a build is stored when it has a Go build id and no GNU one. */
void build_id_from_go(const struct build_id *go_id, struct build_id *ret);

/* For messages: lowercase hex. Gives `ret`. */
const char *build_id_format(const struct build_id *id, char ret[BUILD_ID_HEX_SIZE]);
