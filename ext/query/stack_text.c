#include "ext/query/stack_text.h"

#include "schema/base/words.h"

enum { QUOTED_MAX_SIZE = 40 };

static bool is_separator(uint8_t byte)
{
    return byte == ' ' || byte == ',' || byte == ';' || (byte >= '\t' && byte <= '\r');
}

static bool parse_hex(struct bytes word, uint64_t *ret)
{
    hex_strip_prefix(&word);
    return hex_parse_u64(word, ret);
}

/* Python prints a list of strings with single quotes, and a float with ".0". */
static bool parse_element(struct bytes word, uint64_t *ret)
{
    if (word.size > 1 && (word.data[0] == '"' || word.data[0] == '\'') &&
        word.data[word.size - 1] == word.data[0])
        return parse_hex((struct bytes){word.data + 1, word.size - 2}, ret);
    bool is_negative = take_prefix(&word, "-"), is_real = take_suffix(&word, ".0");
    if (!parse_integer(word, ret) || (is_real && *ret >> 53) ||
        (is_negative && *ret > UINT64_C(1) << 63))
        return false;
    *ret = is_negative ? -*ret : *ret;
    return true;
}

static bool bad_word(struct bytes word, size_t position, bool is_array, struct error *error)
{
    char shown[QUOTED_MAX_SIZE + 1] = "";
    for (size_t i = 0; i < MIN(word.size, QUOTED_MAX_SIZE); i++)
        shown[i] = (char)(word.data[i] >= ' ' && word.data[i] < 0x7f ? word.data[i] : '?');
    return fail(error, FAULT_INVALID,
                "the stack's word '%s', at position %zu, is not an address: write %s", shown,
                position,
                is_array ? "an integer, or hex digits in quotes"
                         : "up to 16 hex digits, with or without 0x");
}

bool stack_from_text(struct bytes text, address_stack *ret, struct error *error)
{
    text = bytes_trim(text);
    bool is_array = take_prefix(&text, "[");
    if (is_array && !take_suffix(&text, "]"))
        return fail(error, FAULT_INVALID, "the stack starts with '[' but does not end with ']'");
    for (size_t at = 0, first = ret->count; at < text.size; at++) {
        struct bytes word = {text.data + at, 0};
        while (at < text.size && !is_separator(text.data[at]))
            at++, word.size++;
        uint64_t address;
        if (!word.size)
            continue;
        if (!(is_array ? parse_element(word, &address) : parse_hex(word, &address)))
            return bad_word(word, ret->count - first, is_array, error);
        if (!vec_push(ret, address))
            return fail_nomem(error);
    }
    return true;
}

bool stack_from_blob(struct bytes blob, address_stack *ret, struct error *error)
{
    if (blob.size % sizeof(uint64_t))
        return fail(error, FAULT_INVALID,
                    "the stack is a blob of %zu bytes, which is no whole number of 64-bit words",
                    blob.size);
    for (struct reader words = reader_at(blob, 0, false); reader_left(&words);)
        if (!vec_push(ret, read_uint(&words, sizeof(uint64_t))))
            return fail_nomem(error);
    return true;
}
