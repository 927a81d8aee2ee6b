#include "schema/names/name_key.h"

#include <stdlib.h>

#include "schema/base/hash.h"
#include "schema/names/demangle.h"

enum { KEY_MASK = (1 << 24) - 1 };

uint32_t name_key(struct bytes identifier)
{
    return (uint32_t)hash64(identifier.data, identifier.size, 0) & KEY_MASK;
}

/* Step over a number and an identifier of that size. */
static const char *take_source_name(const char *at, struct bytes *ret)
{
    size_t size = 0;
    for (; *at >= '0' && *at <= '9' && size < 1000; at++)
        size = size * 10 + (size_t)(*at - '0');
    *ret = (struct bytes){(const uint8_t *)at, size};
    return size && size < 1000 && !memchr(at, 0, size) ? at + size : NULL;
}

/* Step over "I...E", if all in it are types, or literals of built-in types. */
static const char *skip_template_arguments(const char *at)
{
    struct bytes ignored;
    size_t depth = 0;
    do {
        char code = *at;
        if (code >= '0' && code <= '9') {
            at = take_source_name(at, &ignored);
        } else if (code == 'S' && at[1] >= 'a' && at[1] <= 'z') {
            at += 2;
        } else if (code == 'S' || code == 'T' || (code == 'A' && at[1] >= '0' && at[1] <= '9')) {
            at += 1 + strspn(at + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
            at = *at == '_' ? at + 1 : NULL;
        } else if (code == 'L' && at[1] >= 'a' && at[1] <= 'z') {
            at += 2 + strspn(at + 2, "n0123456789");
            at = *at == 'E' ? at + 1 : NULL;
        } else if (code == 'I' || code == 'N' || code == 'J' || code == 'F' || code == 'E') {
            depth = code == 'E' ? depth - 1 : depth + 1;
            at++;
        } else {
            at = (code >= 'a' && code <= 'z') || (code && strchr("PROKVMB", code)) ? at + 1 : NULL;
        }
    } while (at && depth);
    return at;
}

/* Most C++ names are simple enough to do without the demangler, which is ten times as slow. */
static bool find_identifier_quickly(const char *name, struct bytes *ret)
{
    bool nested = name[2] == 'N';
    const char *at = name + 2 + (nested ? 1 + strspn(name + 3, "KVRO") : name[2] == 'L');
    *ret = (struct bytes){0};
    at += at[0] == 'S' && at[1] == 't' ? 2 : 0;
    do {
        if (*at >= '1' && *at <= '9')
            at = take_source_name(at, ret);
        else if (*at == 'I' && ret->size)
            at = skip_template_arguments(at);
        else if ((*at == 'C' || *at == 'D') && at[1] >= '0' && at[1] <= '5' && ret->size)
            at += 2;
        else
            return false;
    } while (at && nested && *at != 'E');
    if (!at || (ret->size == 17 && ret->data[0] == 'h')) /* Rust's hash */
        return false;
    for (size_t i = 0; i < ret->size; i++)
        if (!is_identifier_byte(ret->data[i]))
            return false;
    return true;
}

enum fault mangled_name_key(const char *name, bool *ret_has_key, uint32_t *ret)
{
    struct bytes identifier;
    char *text = NULL;
    *ret_has_key = false;
    if (!is_mangled(name))
        return FAULT_NONE;
    if (name[1] != 'Z' || !find_identifier_quickly(name, &identifier)) {
        if (demangle(name, DEMANGLE_NAME_ONLY, &text))
            return FAULT_NOMEM;
        identifier = name_identifier(text ?: "");
    }
    *ret_has_key = identifier.size;
    *ret = name_key(identifier);
    free(text);
    return FAULT_NONE;
}
