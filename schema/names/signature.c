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

static const char *const qualifiers[] = {" const",  " volatile",  " &&",   " &",
                                         " shared", " immutable", " inout"};

static bool take_last_qualifier(struct bytes *text)
{
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++)
        if (take_suffix(text, qualifiers[i]))
            return true;
    return false;
}

static struct bytes without_parameters(struct bytes text)
{
    struct bytes rest = text;
    while (take_last_qualifier(&rest))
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

size_t size_of_local_qualifiers(const char *text)
{
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++)
        if (starts_with(text + size, qualifiers[i]))
            size += strlen(qualifiers[i]);
    return starts_with(text + size, "::") ? size : 0;
}

/* A word, a group, or a character. Comparisons open groups that nothing closes, and each such costs
 * a search to the end, so `patience` counts them down. */
static size_t size_of_part(const char *text, unsigned *patience)
{
    struct bytes word = identifier_at(text);
    if (word.size)
        return size_of_word(text, word);
    if (bracket_step(*text) <= 0 || !*patience)
        return 1;
    size_t size = size_of_group(text);
    *patience -= !size;
    return size ?: 1;
}

enum { PATIENCE = 16 };

/* The return type ends at the last space, star or ampersand outside brackets. Those behind the word
 * "operator" are part of the name. */
static size_t size_of_return_type(struct bytes name)
{
    const char *text = (const char *)name.data;
    size_t size = 0;
    unsigned patience = PATIENCE;
    for (size_t at = 0, step; at < name.size; at += step) {
        if ((step = size_of_local_qualifiers(text + at)))
            continue;
        step = size_of_part(text + at, &patience);
        if (text_is((struct bytes){name.data + at, step}, "operator"))
            break;
        if (text[at] == '*' || text[at] == '&' || (text[at] == ' ' && text[at + 1] != '<'))
            size = at + 1;
    }
    return size < name.size ? size : 0;
}

/* A function that returns a pointer or a reference to a function or an array stands inside its
 * return type: "int (*f(char))(long)". Gives what those parentheses hold, or else all. */
static struct bytes innermost_declarator(struct bytes whole)
{
    const char *text = (const char *)whole.data;
    struct bytes found = whole;
    unsigned patience = PATIENCE;
    for (size_t at = 0, step, end = whole.size; at < end && patience; at += step) {
        step = size_of_part(text + at, &patience);
        if (text[at] != '(' || !at || !strchr(" *&", text[at - 1]) || step < 2 || at + step >= end)
            continue;
        struct bytes inner = {whole.data + at + 1, step - 2}, before = text_before(whole, at);
        const char *after = text + at + step + (text[at + step] == ' ');
        if (take_suffix(&before, "decltype ") || (*after != '(' && *after != '[') ||
            !memchr(inner.data, '(', inner.size))
            continue;
        found = inner;
        end = at + step - 1;
        step = 1;
        patience--;
    }
    return found;
}

struct bytes name_without_signature(const char *text)
{
    struct bytes whole = {(const uint8_t *)text, size_before_constraints(text)};
    struct bytes own = whole, name = without_parameters(whole);
    if (name.size && (name.size == whole.size || name.data[name.size - 1] == ')')) {
        own = innermost_declarator(whole);
        name = without_parameters(own);
    }
    return name.size == own.size ? whole : text_from(name, size_of_return_type(name));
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
