/* The one bounds-checked byte reader, and the buffer that writes what it reads.
 *
 * Both fail stickily: after an overrun a reader yields zeros, after a failed allocation a buffer
 * drops what it is given. Callers do a run of work and then look at `failed` once. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct reader {
    const uint8_t *at, *end;
    bool big_endian;
    bool failed;
};

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

static inline struct bytes bytes_of_string(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

/* memcmp order, a prefix first. */
int bytes_compare(struct bytes a, struct bytes b);

/* A reader over `bytes` from `offset` on; it has already failed if that is past the end. */
static inline struct reader reader_at(struct bytes bytes, uint64_t offset, bool big_endian)
{
    if (!bytes.data)
        bytes = bytes_of_string("");
    bool outside = offset > bytes.size;
    return (struct reader){bytes.data + (outside ? bytes.size : offset), bytes.data + bytes.size,
                           big_endian, outside};
}

static inline size_t reader_left(const struct reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

static inline void reader_fail(struct reader *reader)
{
    reader->at = reader->end;
    reader->failed = true;
}

/* The next `size` bytes, or none. */
static inline struct bytes read_bytes(struct reader *reader, uint64_t size)
{
    if (size > reader_left(reader)) {
        reader_fail(reader);
        return (struct bytes){reader->at, 0};
    }
    reader->at += size;
    return (struct bytes){reader->at - size, (size_t)size};
}

static inline uint8_t read_u8(struct reader *reader)
{
    if (__builtin_expect(reader->at < reader->end, 1))
        return *reader->at++;
    reader->failed = true;
    return 0;
}

/* An unsigned integer of up to 8 bytes, in the reader's byte order. */
static inline uint64_t read_uint(struct reader *reader, size_t size)
{
    uint64_t value = 0;
    if (size - 1 < sizeof(value) && reader_left(reader) >= sizeof(value)) {
        unsigned unused = 8 * (unsigned)(sizeof(value) - size);
        memcpy(&value, reader->at, sizeof(value));
        reader->at += size;
        return reader->big_endian ? be64toh(value) >> unused
                                  : le64toh(value) & UINT64_MAX >> unused;
    }
    struct bytes bytes = read_bytes(reader, size);
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | bytes.data[reader->big_endian ? i : bytes.size - 1 - i];
    return value;
}

uint64_t read_long_varint(struct reader *reader);

/* Unsigned LEB128. Bits beyond 64 are dropped. */
static inline uint64_t read_varint(struct reader *reader)
{
    if (__builtin_expect(reader->at < reader->end && *reader->at < 0x80, 1))
        return *reader->at++;
    return read_long_varint(reader);
}

/* Signed LEB128, as two's complement. */
uint64_t read_signed_varint(struct reader *reader);

/* A NUL-terminated string; "" on failure. */
const char *read_string(struct reader *reader);

/* Differences are stored modulo 2^32, folded so that small ones of either sign are small. */
static inline uint32_t zigzag(uint32_t difference)
{
    return difference << 1 ^ (0U - (difference >> 31));
}

static inline uint32_t unzigzag(uint64_t folded)
{
    return (uint32_t)folded >> 1 ^ (0U - ((uint32_t)folded & 1));
}

/* A zeroed buffer is empty; free(data) releases it. */
struct buffer {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
};

bool buffer_grow(struct buffer *buffer, size_t extra);

/* Make room for `extra` more bytes. */
static inline bool buffer_reserve(struct buffer *buffer, size_t extra)
{
    return (buffer->data && extra <= buffer->capacity - buffer->size) || buffer_grow(buffer, extra);
}

static inline void buffer_reset(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
}

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data, buffer->size};
}

/* Drop all but `part`, which lies in the buffer. */
static inline void buffer_keep(struct buffer *buffer, struct bytes part)
{
    if (part.size)
        memmove(buffer->data, part.data, part.size);
    buffer->size = part.size;
}

static inline void put_bytes(struct buffer *buffer, const void *data, size_t size)
{
    if (size && buffer_reserve(buffer, size)) {
        memcpy(buffer->data + buffer->size, data, size);
        buffer->size += size;
    }
}

static inline void put_text(struct buffer *buffer, const char *text)
{
    put_bytes(buffer, text, strlen(text));
}

static inline void put_u8(struct buffer *buffer, uint8_t value)
{
    if (buffer_reserve(buffer, 1))
        buffer->data[buffer->size++] = value;
}

static inline void put_varint(struct buffer *buffer, uint64_t value)
{
    if (!buffer_reserve(buffer, 10))
        return;
    uint8_t *at = buffer->data + buffer->size;
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    buffer->size = (size_t)(at - buffer->data);
}

/* `size` bytes of `value`, little-endian. */
void put_uint(struct buffer *buffer, uint64_t value, size_t size);

/* The value of a hex digit, or -1. */
static inline int hex_digit(int character)
{
    /* Without a branch, since digits and letters come in any order. */
    int is_digit = (unsigned)character - '0' < 10,
        is_letter = ((unsigned)character | 0x20) - 'a' < 6;
    return ((character & 15) + 9 * is_letter) | ((is_digit | is_letter) - 1);
}

/* Write 2 * bytes.size lowercase digits and a NUL. */
void hex_format(struct bytes bytes, char *ret);

/* Parse hex digits with no prefix. False if there are none, or others, or more than 64 bits. */
bool hex_parse_u64(struct bytes digits, uint64_t *ret);

/* `text` without the blanks around it. */
struct bytes bytes_trim(struct bytes text);

/* Take a leading "0x" or "0X" off `text`, and say whether there was one. */
bool hex_strip_prefix(struct bytes *text);

bool is_ascii(struct bytes text);

/* \xNN */
void put_byte_escape(struct buffer *buffer, uint8_t byte);

/* NUL-terminated text without its NUL, and with each byte that is not UTF-8 as \xNN. */
void put_valid_utf8(struct buffer *buffer, const uint8_t *text);
