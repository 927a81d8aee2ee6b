/* Streams of bits, the highest bit of each byte first. Like bytes.h, both fail stickily. */
#pragma once

#include "schema/base/bytes.h"

/* Past its end it yields zeros, and bits_overrun() holds. */
struct bit_reader {
    const uint8_t *data;
    size_t size;     /* in bytes */
    size_t position; /* in bits */
};

static inline bool bits_overrun(const struct bit_reader *reader)
{
    return reader->position > 8 * reader->size;
}

static inline void bits_fail(struct bit_reader *reader)
{
    reader->position = 8 * reader->size + 1;
}

/* Out of line, since every read would have a copy of it. */
static __attribute__((noinline, cold, unused)) uint64_t last_bytes(const uint8_t *data, size_t size,
                                                                   size_t at)
{
    uint64_t word = 0;
    for (size_t i = at; i < at + sizeof(word); i++)
        word = word << 8 | (i < size ? data[i] : 0);
    return word;
}

/* At least the next 57 bits, at the top of the word. */
static inline uint64_t peek_bits(const struct bit_reader *reader)
{
    size_t at = reader->position / 8;
    uint64_t word;
    if (__builtin_expect(at + sizeof(word) <= reader->size, 1)) {
        memcpy(&word, reader->data + at, sizeof(word));
        word = be64toh(word);
    } else {
        word = last_bytes(reader->data, reader->size, at);
    }
    return word << reader->position % 8;
}

/* Up to 32 of them. */
static inline uint64_t read_bits(struct bit_reader *reader, unsigned count)
{
    uint64_t value = peek_bits(reader) >> 32 >> (32 - count);
    reader->position += count;
    return value;
}

/* A zeroed one is empty; free(bytes.data) releases it. */
struct bit_writer {
    struct buffer bytes;
    uint64_t pending; /* in its low bits */
    unsigned pending_count;
};

static inline size_t bits_written(const struct bit_writer *writer)
{
    return 8 * writer->bytes.size + writer->pending_count;
}

static inline void bits_reset(struct bit_writer *writer)
{
    buffer_reset(&writer->bytes);
    writer->pending_count = 0;
}

/* Up to 32, which are all that `value` has. */
static inline void put_bits(struct bit_writer *writer, uint64_t value, unsigned count)
{
    writer->pending = writer->pending << count | value;
    writer->pending_count += count;
    if (writer->pending_count < 32)
        return;
    writer->pending_count -= 32;
    uint32_t word = htobe32((uint32_t)(writer->pending >> writer->pending_count));
    put_bytes(&writer->bytes, &word, sizeof(word));
}

/* Fill the last byte with zeros, so that `bytes` has everything. */
static inline void bits_flush(struct bit_writer *writer)
{
    put_bits(writer, 0, -writer->pending_count % 8);
    while (writer->pending_count) {
        writer->pending_count -= 8;
        put_u8(&writer->bytes, (uint8_t)(writer->pending >> writer->pending_count));
    }
}

static inline void copy_bits(struct bit_writer *writer, struct bit_reader *reader, size_t count)
{
    for (; count > 32; count -= 32)
        put_bits(writer, read_bits(reader, 32), 32);
    put_bits(writer, read_bits(reader, (unsigned)count), (unsigned)count);
}

/* Append all of `from`, which is left empty. */
static inline void move_bits(struct bit_writer *writer, struct bit_writer *from)
{
    size_t count = bits_written(from);
    bits_flush(from);
    copy_bits(writer, &(struct bit_reader){from->bytes.data, from->bytes.size, 0}, count);
    writer->bytes.failed |= from->bytes.failed;
    bits_reset(from);
}
