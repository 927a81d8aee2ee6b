#include "tools/output/text.h"

#include <stdarg.h>

static bool is_control(uint32_t character)
{
    return character < ' ' || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* Nearly all text needs no escapes, and is copied whole. */
static bool put_if_plain(struct buffer *out, const char *text)
{
    struct bytes bytes = bytes_of_string(text);
    bool is_plain = is_plain_text(bytes);
    if (is_plain)
        put_bytes(out, bytes.data, bytes.size);
    return is_plain;
}

void put_terminal_text(struct buffer *out, const char *text)
{
    if (put_if_plain(out, text))
        return;
    size_t size;
    for (const uint8_t *at = (const uint8_t *)text; *at; at += size) {
        uint32_t character = decode_utf8(at, &size);
        if (character != NOT_UTF8 && !is_control(character))
            put_bytes(out, at, size);
        else
            for (size_t i = 0; i < size; i++)
                put_format(out, "\\x%02x", at[i]);
    }
}

void put_json_string(struct buffer *out, const char *text)
{
    if (!text) {
        put_text(out, "null");
        return;
    }
    put_u8(out, '"');
    size_t size;
    for (const uint8_t *at = (const uint8_t *)(put_if_plain(out, text) ? "" : text); *at;
         at += size) {
        uint32_t character = decode_utf8(at, &size);
        if (character == '"' || character == '\\')
            put_u8(out, '\\');
        if (character == NOT_UTF8 || is_control(character))
            put_format(out, "\\u%04x", character == NOT_UTF8 ? 0xfffd : character);
        else
            put_bytes(out, at, size);
    }
    put_u8(out, '"');
}

bool is_printable_ascii(struct bytes text)
{
    /* No early exit, so that the loop is vectorized. */
    uint8_t odd = 0;
    for (size_t i = 0; i < text.size; i++)
        odd |= (uint8_t)(((uint8_t)(text.data[i] - 1) < ' ' - 1) | (text.data[i] >= 0x7f));
    return !odd;
}

bool is_plain_text(struct bytes text)
{
    return !text.size || (is_printable_ascii(text) && !memchr(text.data, '"', text.size) &&
                          !memchr(text.data, '\\', text.size));
}

static inline void put_digits(struct buffer *out, uint64_t number, unsigned base)
{
    char digits[20], *at = digits + sizeof(digits);
    do
        *--at = "0123456789abcdef"[number % base];
    while (number /= base);
    put_bytes(out, at, (size_t)(digits + sizeof(digits) - at));
}

void put_decimal(struct buffer *out, uint64_t number)
{
    put_digits(out, number, 10);
}

void put_hex(struct buffer *out, uint64_t number)
{
    put_text(out, "0x");
    put_digits(out, number, 16);
}

void put_format(struct buffer *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (!buffer_reserve(out, size + 1))
        return;
    va_start(arguments, format);
    vsnprintf((char *)out->data + out->size, size + 1, format, arguments);
    va_end(arguments);
    out->size += size;
}

const char *format_size(uint64_t bytes, char ret[SIZE_TEXT_SIZE])
{
    double size = (double)bytes;
    const char *unit = " kMGTPE";
    for (; size >= 999.95; unit++)
        size /= 1000;
    if (*unit == ' ')
        snprintf(ret, SIZE_TEXT_SIZE, "%.0f B", size);
    else
        snprintf(ret, SIZE_TEXT_SIZE, "%.1f %cB", size, *unit);
    return ret;
}

bool buffer_write(struct buffer *buffer, FILE *stream)
{
    bool ok =
        !buffer->failed && (!buffer->size || fwrite(buffer->data, buffer->size, 1, stream) == 1);
    buffer->size = 0;
    return ok;
}
