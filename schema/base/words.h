/* Taking a line apart. Each take_ function shortens `text` if it succeeds, and else leaves it. */
#pragma once

#include "schema/base/bytes.h"

static inline struct bytes text_before(struct bytes text, size_t at)
{
    return (struct bytes){text.data, at};
}

static inline struct bytes text_from(struct bytes text, size_t at)
{
    return (struct bytes){text.data + at, text.size - at};
}

bool text_is(struct bytes text, const char *word);
bool text_has(struct bytes text, const char *word);

bool take_prefix(struct bytes *text, const char *word);
bool take_suffix(struct bytes *text, const char *word);
void skip_blanks(struct bytes *text);

/* Leave what follows the first `word`. `ret_before` may be NULL. */
bool take_through(struct bytes *text, const char *word, struct bytes *ret_before);

/* Take a line and its end, which is LF, CR LF or CR. With `is_last`, the text's end is one too.
 * Without, a line waits until it is known whether LF follows its CR. */
bool take_line(struct bytes *text, bool is_last, struct bytes *ret_line);

/* Leave what precedes the last `word`. */
bool take_from_last(struct bytes *text, const char *word, struct bytes *ret_after);

/* What follows the last `separator`, or all of it. */
struct bytes last_part(struct bytes text, char separator);

/* Digits alone, of at most 64 bits. */
bool take_hex(struct bytes *text, uint64_t *ret);

/* All of `text`: hex with 0x, or decimal. */
bool parse_integer(struct bytes text, uint64_t *ret);

/* Leave what follows the first "#NUMBER ". */
bool take_frame_number(struct bytes *text, uint64_t *ret);

/* Take "(...)" off the end, with any parentheses nested in it, and the blanks before it. */
bool take_last_group(struct bytes *text, struct bytes *ret_inside);
