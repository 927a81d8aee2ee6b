#include "schema/base/words.h"

#include "schema/base/vec.h"

bool text_is(struct bytes text, const char *word)
{
    return bytes_equal(text, bytes_of_string(word));
}

bool text_has(struct bytes text, const char *word)
{
    return take_through(&text, word, NULL);
}

bool take_prefix(struct bytes *text, const char *word)
{
    size_t size = strlen(word);
    if (size > text->size || !text_is(text_before(*text, size), word))
        return false;
    *text = text_from(*text, size);
    return true;
}

bool take_suffix(struct bytes *text, const char *word)
{
    size_t size = strlen(word);
    if (size > text->size || !text_is(text_from(*text, text->size - size), word))
        return false;
    text->size -= size;
    return true;
}

void skip_blanks(struct bytes *text)
{
    while (text->size && (text->data[0] == ' ' || text->data[0] == '\t'))
        *text = text_from(*text, 1);
}

bool take_through(struct bytes *text, const char *word, struct bytes *ret_before)
{
    for (size_t at = 0; at < text->size; at++) {
        const uint8_t *first = memchr(text->data + at, word[0], text->size - at);
        if (!first)
            break;
        at = (size_t)(first - text->data);
        struct bytes rest = text_from(*text, at);
        if (!take_prefix(&rest, word))
            continue;
        if (ret_before)
            *ret_before = text_before(*text, at);
        *text = rest;
        return true;
    }
    return false;
}

/* A window at a time, so that a text with only one of the two is not searched to its end for each
 * line. */
static size_t size_before_line_end(struct bytes text)
{
    enum { WINDOW_SIZE = 256 };
    for (size_t at = 0; at < text.size; at += WINDOW_SIZE) {
        const uint8_t *start = text.data + at;
        size_t size = MIN(text.size - at, WINDOW_SIZE);
        const uint8_t *feed = memchr(start, '\n', size);
        const uint8_t *end = memchr(start, '\r', feed ? (size_t)(feed - start) : size) ?: feed;
        if (end)
            return (size_t)(end - text.data);
    }
    return text.size;
}

bool take_line(struct bytes *text, bool is_last, struct bytes *ret_line)
{
    if (!text->size)
        return false;
    size_t size = size_before_line_end(*text), end = size;
    if (end < text->size && text->data[end] == '\r')
        end++;
    if (end == text->size && !is_last)
        return false;
    if (end < text->size && text->data[end] == '\n')
        end++;
    *ret_line = text_before(*text, size);
    *text = text_from(*text, end);
    return true;
}

bool take_from_last(struct bytes *text, const char *word, struct bytes *ret_after)
{
    for (size_t at = text->size; at;) {
        const uint8_t *first = memrchr(text->data, word[0], at);
        if (!first)
            break;
        at = (size_t)(first - text->data);
        struct bytes rest = text_from(*text, at);
        if (take_prefix(&rest, word)) {
            *ret_after = rest;
            text->size = at;
            return true;
        }
    }
    return false;
}

struct bytes last_part(struct bytes text, char separator)
{
    const uint8_t *last = text.size ? memrchr(text.data, separator, text.size) : NULL;
    return last ? text_from(text, (size_t)(last + 1 - text.data)) : text;
}

static bool take_digits(struct bytes *text, int base, uint64_t *ret)
{
    uint64_t value = 0;
    size_t size = 0;
    for (; size < text->size; size++) {
        int digit = hex_digit(text->data[size]);
        if (digit < 0 || digit >= base)
            break;
        if (__builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
    }
    if (!size)
        return false;
    *text = text_from(*text, size);
    *ret = value;
    return true;
}

bool take_hex(struct bytes *text, uint64_t *ret)
{
    return take_digits(text, 16, ret);
}

static bool take_decimal(struct bytes *text, uint64_t *ret)
{
    return take_digits(text, 10, ret);
}

bool parse_integer(struct bytes text, uint64_t *ret)
{
    int base = take_prefix(&text, "0x") ? 16 : 10;
    return take_digits(&text, base, ret) && !text.size;
}

bool take_frame_number(struct bytes *text, uint64_t *ret)
{
    for (struct bytes rest = *text; take_through(&rest, "#", NULL);)
        if (take_decimal(&rest, ret) && (take_prefix(&rest, " ") || take_prefix(&rest, "\t"))) {
            skip_blanks(&rest);
            *text = rest;
            return true;
        }
    return false;
}

bool take_last_group(struct bytes *text, struct bytes *ret_inside)
{
    struct bytes rest = *text;
    if (!take_suffix(&rest, ")"))
        return false;
    for (size_t at = rest.size, depth = 1; at--;) {
        depth += rest.data[at] == ')';
        depth -= rest.data[at] == '(';
        if (!depth) {
            *ret_inside = text_from(rest, at + 1);
            text->size = at;
            while (take_suffix(text, " "))
                continue;
            return true;
        }
    }
    return false;
}
