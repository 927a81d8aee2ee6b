#include "ext/query/name_match.h"

#include "schema/base/vec.h"
#include "schema/names/demangle.h"
#include "schema/names/name_key.h"

static bool is_part_or_stub(const char *name)
{
    return strstr(name, ".cold") || strstr(name, "@plt");
}

bool is_variant_suffix(const char *suffix)
{
    static const char *const clones[] = {".isra.",     ".constprop.", ".part.",
                                         ".lto_priv.", ".llvm.",      ".__uniq."};
    if (is_part_or_stub(suffix))
        return false;
    for (size_t i = 0; i < COUNT_OF(clones); i++)
        if (!strncmp(suffix, clones[i], strlen(clones[i])))
            return true;
    return suffix[0] == '@' || (suffix[0] == '<' && suffix[strlen(suffix) - 1] == '>') ||
           (suffix[0] == '.' && suffix[1] >= '0' && suffix[1] <= '9');
}

bool may_have_identifier(struct bytes mangled, struct bytes identifier)
{
    if (memmem(mangled.data, mangled.size, identifier.data, identifier.size) ||
        is_operator_name(identifier) || mangled.data[1] == 'R' || mangled.data[2] == 'T')
        return true;
    if (mangled.data[1] == 'D')
        return bytes_equal(identifier, bytes_of_string("this"));
    /* "Sa" is std::allocator, and so on. */
    const uint8_t *abbreviation = memchr(mangled.data, 'S', MIN(mangled.size, 6));
    return abbreviation && abbreviation[1] != 't';
}

/* Whether `wanted` is the whole text, or follows a scope or a return type. */
static bool is_tail(const char *text, const char *wanted)
{
    size_t size = strlen(text), wanted_size = strlen(wanted);
    if (size < wanted_size || strcmp(text + size - wanted_size, wanted) != 0)
        return false;
    const char *start = text + size - wanted_size;
    if (start == text)
        return true;
    int depth = 0;
    for (const char *at = text; at < start; at++)
        depth += bracket_step(*at);
    return !depth &&
           (start[-1] == ':' || start[-1] == '.' || (start[-1] == ' ' && strchr(wanted, '(')));
}

/* In place. An ABI tag goes too, and the "::" of Rust's "f::<T>". */
static void drop_template_arguments(char *text)
{
    char *start = text, *out = text;
    for (int depth = 0; *text;) {
        struct bytes word = identifier_at(text);
        size_t size = word.size ?: 1;
        if (is_operator_name(word) && text[size - 1] == '<')
            size += strspn(text + size, "<=>");
        bool dropped = depth || (!word.size && (*text == '<' || !strncmp(text, "[abi:", 5)));
        if (dropped && !depth && *text == '<' && out - start > 2 && out[-1] == ':')
            out -= 2;
        if (dropped && !word.size)
            depth += bracket_step(*text);
        else if (!dropped)
            out = (char *)memmove(out, text, size) + size;
        text += size;
    }
    *out = 0;
}

/* In place: Rust's "<T>::f" and "<T as Trait>::f" become "T::f". */
static void unwrap_rust_type(char *text)
{
    char *end = text, *as = NULL;
    for (int depth = 0; *text == '<' && *end; end++) {
        depth += end > text && end[-1] == '-' ? 0 : bracket_step(*end);
        if (depth == 1 && !as && !strncmp(end, " as ", 4))
            as = end;
        if (depth)
            continue;
        size_t size = (size_t)((as ?: end) - text - 1);
        memmove(text, text + 1, size);
        memmove(text + size, end + 1, strlen(end + 1) + 1);
        return;
    }
}

enum fault name_matches(const char *mangled, const char *demangled, const char *wanted, bool *ret)
{
    *ret = !strcmp(demangled, wanted);
    /* "vtable for ns::Foo" and "non-virtual thunk to Foo::f()" are not Foo or f. */
    if (*ret || is_part_or_stub(mangled) || mangled[2] == 'T' || mangled[2] == 'G')
        return FAULT_NONE;
    char *name;
    if (demangle(mangled, DEMANGLE_NAME_ONLY, &name))
        return FAULT_NOMEM;
    *ret = is_tail(demangled, wanted) || (name && is_tail(name, wanted));
    if (!*ret && name) {
        unwrap_rust_type(name);
        *ret = is_tail(name, wanted);
    }
    if (!*ret && name) {
        drop_template_arguments(name);
        /* "operator< <int>" */
        if (*name && name[strlen(name) - 1] == ' ')
            name[strlen(name) - 1] = 0;
        *ret = is_tail(name, wanted);
    }
    free(name);
    return FAULT_NONE;
}
