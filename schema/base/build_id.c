#include "schema/base/build_id.h"

#include "schema/base/hash.h"

void build_id_set(struct build_id *id, struct bytes bytes)
{
    while (bytes.size > BUILD_ID_MAX_SIZE && !bytes.data[bytes.size - 1])
        bytes.size--;
    id->size = bytes.size <= BUILD_ID_MAX_SIZE ? bytes.size : 0;
    if (id->size)
        memcpy(id->data, bytes.data, id->size);
}

bool build_id_parse(struct bytes text, struct build_id *ret)
{
    text = bytes_trim(text);
    if (text.size && memchr(text.data, '/', text.size)) {
        build_id_set(ret, text);
        return true;
    }
    hex_strip_prefix(&text);

    size_t digits = 0, significant = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '-')
            continue;
        int digit = hex_digit(text.data[i]);
        if (digit < 0)
            return false;
        if (digits / 2 < BUILD_ID_MAX_SIZE) {
            uint8_t *byte = &ret->data[digits / 2];
            *byte = (uint8_t)(digits % 2 ? *byte | digit : digit << 4);
        }
        digits++;
        significant = digit ? digits : significant;
    }
    /* Half a byte, or one too many, can only be padding. */
    ret->size = digits / 2 < BUILD_ID_MAX_SIZE ? digits / 2 : BUILD_ID_MAX_SIZE;
    if (significant > 2 * ret->size)
        ret->size = 0;
    return true;
}

size_t build_id_unpadded_size(const struct build_id *id)
{
    size_t size = id->size;
    while (size > 1 && !id->data[size - 1])
        size--;
    return size;
}

bool build_id_is_go(const struct build_id *id)
{
    for (size_t i = 0; i < id->size; i++)
        if (id->data[i] < ' ' || id->data[i] > '~')
            return false;
    return memchr(id->data, '/', id->size);
}

static bool is_base64(uint8_t byte)
{
    return (uint8_t)((byte | 0x20) - 'a') < 26 || (uint8_t)(byte - '0') < 10 || byte == '-' ||
           byte == '_';
}

bool build_id_has_go_form(const struct build_id *id)
{
    enum { PART_SIZE = 20, STRIDE = PART_SIZE + 1 };
    if (id->size != 2 * STRIDE - 1 && id->size != 4 * STRIDE - 1)
        return false;
    for (size_t i = 0; i < id->size; i++)
        if (i % STRIDE == PART_SIZE ? id->data[i] != '/' : !is_base64(id->data[i]))
            return false;
    return true;
}

void build_id_from_go(const struct build_id *go_id, struct build_id *ret)
{
    hash128(build_id_bytes(go_id), ret->data);
    ret->size = HASH128_SIZE;
}

const char *build_id_format(const struct build_id *id, char ret[BUILD_ID_HEX_SIZE])
{
    hex_format(build_id_bytes(id), ret);
    return ret;
}

void build_key_finish(struct build_key *key)
{
    key->hash = hash64(key->id.data, key->id.size, 0);
}
