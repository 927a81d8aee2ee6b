#include "tools/output/text.h"

#include <stdarg.h>
#include <unistr.h>

#include "schema/base/vec.h"
#include "schema/base/words.h"

static bool is_control(uint32_t character)
{
    return character < ' ' || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* Whether any of eight bytes is below a space or above '~', either of which sets its top bit. */
static inline bool has_unprintable(const uint8_t *bytes)
{
    const uint64_t each = UINT64_MAX / UINT8_MAX;
    uint64_t word;
    memcpy(&word, bytes, sizeof(word));
    return ((word - each * ' ') | (word + each) | word) & each * 0x80;
}

/* Pass over printable ASCII in steps, of which the last overlaps the one before it. */
static inline size_t skip_steps(struct bytes text, size_t size)
{
    size_t last = text.size - sizeof(uint64_t);
    for (; size < last; size += sizeof(uint64_t))
        if (has_unprintable(text.data + size))
            return size;
    return has_unprintable(text.data + last) ? size : text.size;
}

size_t harmless_size(struct bytes text)
{
    enum { STEP = sizeof(uint64_t) };
    size_t size = 0;
    while (size < text.size) {
        if (text.size >= STEP && (size = skip_steps(text, size)) == text.size)
            break;
        ucs4_t character = text.data[size];
        int length = 1;
        if (character >= 0x80)
            length = u8_mbtoucr(&character, text.data + size, text.size - size);
        if (length < 0 || is_control(character))
            break;
        size += (size_t)length;
    }
    return size;
}

void put_terminal_bytes(struct buffer *out, struct bytes text)
{
    for (;;) {
        size_t size = harmless_size(text);
        put_bytes(out, text.data, size);
        if (size == text.size)
            return;
        /* A control's further bytes are not UTF-8 by themselves, so they follow. */
        put_byte_escape(out, text.data[size]);
        text = text_from(text, size + 1);
    }
}

void put_terminal_text(struct buffer *out, const char *text)
{
    put_terminal_bytes(out, bytes_of_string(text));
}

void put_name_or_unknown(struct buffer *out, const char *text)
{
    put_terminal_text(out, text ?: "??");
}

/* Write backwards from `end`, and give the first digit. */
static inline char *write_digits(char *end, uint64_t number, unsigned base)
{
    do
        *--end = "0123456789abcdef"[number % base];
    while (number /= base);
    return end;
}

struct bytes format_decimal(uint64_t number, char memory[NUMBER_TEXT_SIZE])
{
    char *end = memory + NUMBER_TEXT_SIZE, *start = write_digits(end, number, 10);
    return (struct bytes){(uint8_t *)start, (size_t)(end - start)};
}

struct bytes format_hex(uint64_t number, char memory[NUMBER_TEXT_SIZE])
{
    char *end = memory + NUMBER_TEXT_SIZE, *start = write_digits(end, number, 16);
    *--start = 'x';
    *--start = '0';
    return (struct bytes){(uint8_t *)start, (size_t)(end - start)};
}

void put_decimal(struct buffer *out, uint64_t number)
{
    char memory[NUMBER_TEXT_SIZE];
    struct bytes text = format_decimal(number, memory);
    put_bytes(out, text.data, text.size);
}

void put_hex(struct buffer *out, uint64_t number)
{
    char memory[NUMBER_TEXT_SIZE];
    struct bytes text = format_hex(number, memory);
    put_bytes(out, text.data, text.size);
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
