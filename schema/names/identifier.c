#include "schema/names/identifier.h"

#include "schema/base/vec.h"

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

size_t size_of_word(const char *text, struct bytes identifier)
{
    static const char *const longer[] = {
        "operator<=>", "operator<<=", "operator>>=",    "operator->*",
        "operator<<",  "operator>>",  "operator new[]", "operator delete[]"};
    for (size_t i = 0; is_operator_name(identifier) && i < COUNT_OF(longer); i++)
        if (!strncmp(text, longer[i], strlen(longer[i])))
            return strlen(longer[i]);
    return identifier.size;
}

/* Whether the bracket at `at` is a part of an arrow or of an operator's name. */
static bool is_spelling(const char *text, const char *at)
{
    size_t before = (size_t)(at - text);
    if (before && at[0] == '>' && at[-1] == '-')
        return true;
    for (size_t back = OPERATOR_SIZE; back <= MIN(before, OPERATOR_SIZE + 1); back++) {
        const char *word = at - back;
        if (!memcmp(word, OPERATOR, OPERATOR_SIZE) &&
            (back == before || !is_identifier_byte((uint8_t)word[-1])))
            return identifier_at(word).size > back;
    }
    return false;
}

size_t size_of_group(const char *text)
{
    size_t parentheses = 0, others = 0;
    for (const char *at = text; (at = strpbrk(at, "()<>[]{}")); at++) {
        if (is_spelling(text, at))
            continue;
        if (*at == '(' || *at == ')')
            parentheses += (size_t)bracket_step(*at);
        else if (!parentheses)
            others += (size_t)bracket_step(*at);
        if (!parentheses && !others)
            return (size_t)(at + 1 - text);
    }
    return 0;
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
