#include "schema/names/identifier.h"

#define OPERATOR "operator"
enum { OPERATOR_SIZE = sizeof(OPERATOR) - 1 };

bool is_operator_name(struct bytes identifier)
{
    return identifier.size >= OPERATOR_SIZE && !memcmp(identifier.data, OPERATOR, OPERATOR_SIZE) &&
           (identifier.size == OPERATOR_SIZE ||
            !is_identifier_byte(identifier.data[OPERATOR_SIZE]));
}

struct bytes identifier_at(const char *text)
{
    struct bytes word = {(const uint8_t *)text, 0};
    while (is_identifier_byte(word.data[word.size]))
        word.size++;
    if (is_operator_name(word) && text[word.size] && strchr("!%&(*+,-/<=>[^|~", text[word.size])) {
        word.size++;
        word.size += text[word.size] && strchr("&)*+-=>]|", text[word.size]);
    }
    return word;
}

struct bytes name_identifier(const char *text)
{
    struct bytes last = {(const uint8_t *)text, 0};
    for (int depth = 0; *text && !is_operator_name(last);) {
        struct bytes word = depth ? (struct bytes){0} : identifier_at(text);
        if (word.size && !bytes_equal(word, bytes_of_string("const")) &&
            !bytes_equal(word, bytes_of_string("volatile")))
            last = word;
        if (!word.size && depth + bracket_step(*text) >= 0)
            depth += bracket_step(*text);
        text += word.size ?: 1;
    }
    return last;
}
