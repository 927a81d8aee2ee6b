/* Text from binaries and users, written so that it stays text. */
#pragma once

#include <stdio.h>

#include "schema/base/bytes.h"

/* How much of its start a terminal may be given as it is: up to the first control character,
 * direction override or byte that is not UTF-8. */
size_t harmless_size(struct bytes text);

/* Each byte that is not harmless becomes \xNN. */
void put_terminal_bytes(struct buffer *out, struct bytes text);
void put_terminal_text(struct buffer *out, const char *text);

/* The same for a name or path; NULL is "??". */
void put_name_or_unknown(struct buffer *out, const char *text);

/* The digits lie in `memory`, with no NUL. Hex has 0x. */
enum { NUMBER_TEXT_SIZE = 20 };
struct bytes format_decimal(uint64_t number, char memory[NUMBER_TEXT_SIZE]);
struct bytes format_hex(uint64_t number, char memory[NUMBER_TEXT_SIZE]);

void put_decimal(struct buffer *out, uint64_t number);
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
