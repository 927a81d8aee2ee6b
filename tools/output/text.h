/* Text from binaries and users, written so that it stays text. */
#pragma once

#include <stdio.h>

#include "schema/base/bytes.h"

/* Control characters, direction overrides and bytes that are not UTF-8 become \xNN. */
void put_terminal_text(struct buffer *out, const char *text);

/* In quotes; NULL is null. Bytes that are not UTF-8 become U+FFFD. */
void put_json_string(struct buffer *out, const char *text);

/* Whether the bytes, apart from NULs, are such as the first of those leaves alone, or both do. */
bool is_printable_ascii(struct bytes text);
bool is_plain_text(struct bytes text);

void put_decimal(struct buffer *out, uint64_t number);

/* With 0x. */
void put_hex(struct buffer *out, uint64_t number);

__attribute__((format(printf, 2, 3))) void put_format(struct buffer *out, const char *format, ...);

/* "812 B", "1.4 MB": powers of 1,000. Gives `ret`. */
enum { SIZE_TEXT_SIZE = 16 };
const char *format_size(uint64_t bytes, char ret[SIZE_TEXT_SIZE]);

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* Write the buffer and empty it. False if it had failed, or the write does. */
bool buffer_write(struct buffer *buffer, FILE *stream);
