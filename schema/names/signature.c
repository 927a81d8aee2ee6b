#include "schema/names/signature.h"

#include "schema/base/vec.h"
#include "schema/base/words.h"
#include "schema/names/identifier.h"

/* A lambda's name includes the constraints of the function that holds it. */
static size_t size_before_constraints(const char *text)
{
    const char *from = text;
    for (const char *at = text; (at = strstr(at, "::operator()")); at++)
        from = at;
    const char *clause = strstr(from, " requires ");
    return clause ? (size_t)(clause - text) : strlen(text);
}

static struct bytes without_parameters(struct bytes text)
{
    struct bytes rest = text;
    while (take_suffix(&rest, " const") || take_suffix(&rest, " volatile") ||
           take_suffix(&rest, " &&") || take_suffix(&rest, " &") || take_suffix(&rest, " shared") ||
           take_suffix(&rest, " immutable") || take_suffix(&rest, " inout"))
        continue;
    if (!rest.size || rest.data[rest.size - 1] != ')')
        return text;
    for (size_t depth = 0; rest.size--;) {
        depth += rest.data[rest.size] == ')';
        if (rest.data[rest.size] == '(' && !--depth)
            return rest.size && rest.data[rest.size - 1] != ' ' ? rest : text;
    }
    return text;
}

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

/* The return type ends at the last space outside brackets. Any space behind an operator's name, or
 * behind the parameters of a function that holds a local name, is part of the name. */
static size_t size_of_return_type(struct bytes name)
{
    const char *text = (const char *)name.data;
    size_t size = 0;
    int depth = 0;
    for (size_t at = 0; at < name.size;) {
        struct bytes word = identifier_at(text + at);
        if (!depth && is_operator_name(word))
            break;
        if (word.size) {
            at += word.size + (text_is(word, "decltype") && text[at + word.size] == '(');
            depth += text[at - 1] == '(';
            continue;
        }
        bool follows_name = at && text[at - 1] != ' ' && text[at - 1] != ':';
        if (!depth && text[at] == '(' && follows_name)
            break;
        if (!depth && text[at] == ' ')
            size = at + 1;
        depth = MAX(0, depth + bracket_step(text[at]));
        at += starts_with(text + at, "->") ? 2 : 1;
    }
    return MIN(size, name.size);
}

struct bytes name_without_signature(const char *text)
{
    struct bytes whole = {(const uint8_t *)text, size_before_constraints(text)};
    struct bytes name = without_parameters(whole);
    return name.size == whole.size ? name : text_from(name, size_of_return_type(name));
}

struct bytes next_placeholder(const char *text, size_t from)
{
    struct bytes name = name_without_signature(text);
    size_t start = (size_t)((const char *)name.data - text), end = start + name.size;
    size_t size = size_before_constraints(text);
    /* Those in further parentheses are of another function, which holds a local type. */
    for (size_t at = 0, depth = 0; at < size;) {
        if (at == start && name.size) {
            at = end;
            continue;
        }
        struct bytes word = identifier_at(text + at);
        if (at >= from && depth == (at > end) && text[at] == 'T' &&
            strspn(text + at + 1, "0123456789") + 1 == word.size)
            return word;
        depth += (size_t)((text[at] == '(') - (text[at] == ')'));
        at += MAX(word.size, 1);
    }
    return (struct bytes){0};
}
