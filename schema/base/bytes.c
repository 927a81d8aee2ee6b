#include "schema/base/bytes.h"

#include <unistr.h>

#include "schema/base/vec.h"

int bytes_compare(struct bytes a, struct bytes b)
{
    int order = a.size && b.size ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;
    return order ? order : COMPARE(a.size, b.size);
}

/* Also gives how many bits the number had. */
static inline uint64_t read_leb128(struct reader *reader, unsigned *bits)
{
    uint64_t value = 0;
    for (*bits = 0; reader->at < reader->end;) {
        uint8_t byte = *reader->at++;
        if (*bits < 64) {
            value |= (uint64_t)(byte & 0x7f) << *bits;
            *bits += 7;
        }
        if (byte < 0x80)
            return value;
    }
    reader->failed = true;
    return 0;
}

uint64_t read_long_varint(struct reader *reader)
{
    unsigned bits;
    return read_leb128(reader, &bits);
}

uint64_t read_signed_varint(struct reader *reader)
{
    unsigned bits;
    uint64_t value = read_leb128(reader, &bits);
    if (bits && bits < 64 && value >> (bits - 1))
        value |= UINT64_MAX << bits;
    return value;
}

const char *read_string(struct reader *reader)
{
    const uint8_t *start = reader->at, *end = memchr(start, 0, reader_left(reader));
    if (!end) {
        reader_fail(reader);
        return "";
    }
    reader->at = end + 1;
    return (const char *)start;
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    if (extra <= SIZE_MAX - buffer->size &&
        vec_grow(&buffer->data, &buffer->capacity, buffer->size + extra, 1))
        return true;
    buffer->failed = true;
    return false;
}

void put_uint(struct buffer *buffer, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++, value >>= 8)
        put_u8(buffer, (uint8_t)value);
}

void hex_format(struct bytes bytes, char *ret)
{
    for (size_t i = 0; i < bytes.size; i++) {
        *ret++ = "0123456789abcdef"[bytes.data[i] >> 4];
        *ret++ = "0123456789abcdef"[bytes.data[i] & 15];
    }
    *ret = 0;
}

bool hex_parse_u64(struct bytes digits, uint64_t *ret)
{
    uint64_t value = 0;
    for (size_t i = 0; i < digits.size; i++) {
        int digit = hex_digit(digits.data[i]);
        if (digit < 0 || value >> 60)
            return false;
        value = value << 4 | (uint64_t)digit;
    }
    *ret = value;
    return digits.size > 0;
}

static bool is_blank(uint8_t character)
{
    return character == ' ' || (character >= '\t' && character <= '\r');
}

struct bytes bytes_trim(struct bytes text)
{
    while (text.size && is_blank(text.data[text.size - 1]))
        text.size--;
    for (; text.size && is_blank(text.data[0]); text.size--)
        text.data++;
    return text;
}

bool hex_strip_prefix(struct bytes *text)
{
    if (text->size < 2 || text->data[0] != '0' || (text->data[1] | 0x20) != 'x')
        return false;
    text->data += 2;
    text->size -= 2;
    return true;
}

bool is_ascii(struct bytes text)
{
    uint64_t bits = 0, word;
    size_t i = 0;
    for (; i + sizeof(word) <= text.size; i += sizeof(word)) {
        memcpy(&word, text.data + i, sizeof(word));
        bits |= word;
    }
    for (; i < text.size; i++)
        bits |= text.data[i];
    return !(bits & 0x8080808080808080);
}

void put_byte_escape(struct buffer *buffer, uint8_t byte)
{
    char escape[5] = "\\x";
    hex_format((struct bytes){&byte, 1}, escape + 2);
    put_text(buffer, escape);
}

void put_valid_utf8(struct buffer *buffer, const uint8_t *text)
{
    const uint8_t *end = text + strlen((const char *)text);
    for (const uint8_t *bad; (bad = u8_check(text, (size_t)(end - text))); text = bad + 1) {
        put_bytes(buffer, text, (size_t)(bad - text));
        put_byte_escape(buffer, *bad);
    }
    put_bytes(buffer, text, (size_t)(end - text));
}
