#include "schema/names/short_name.h"

#include <stdlib.h>

#include "schema/base/vec.h"
#include "schema/base/words.h"
#include "schema/names/identifier.h"
#include "schema/names/signature.h"

/* How much at `at` is left out. A group that follows a name belongs to it; any other is a name, as
 * in "(anonymous namespace)", Go's "(*T)" and Rust's "<T as Trait>". */
static size_t size_to_drop(const char *at, const char *start, bool follows_name)
{
    if (*at == '[')
        return !strncmp(at, "[abi:", 5) || (follows_name && at[1] != ']') ? size_of_group(at) : 0;
    size_t lead = !strncmp(at, "::<", 3) && strncmp(at, "::<impl ", 8) != 0
                      ? 2
                      : !strncmp(at, "!(", 2) || !strncmp(at, " <", 2);
    if (!follows_name || at == start || (at[lead] != '<' && at[lead] != '(') ||
        (*at == ' ' && at[-1] != '<'))
        return 0;
    size_t size = size_of_group(at + lead);
    if (size && *at == '(')
        size += size_of_local_qualifiers(at + size);
    return size ? lead + size : 0;
}

/* In place. */
static void drop_groups(char *text)
{
    char *out = text;
    bool follows_name = false;
    for (const char *at = text; *at;) {
        size_t dropped = size_to_drop(at, text, follows_name);
        if (dropped) {
            at += dropped;
            continue;
        }
        struct bytes word = identifier_at(at);
        size_t size = size_of_word(at, word) ?: 1;
        follows_name = word.size || *at == '\'';
        out = (char *)memmove(out, at, size) + size;
        at += size;
    }
    *out = 0;
}

/* Such as "non-virtual thunk to ", which is no return type. */
static size_t size_of_lead(const char *name)
{
    static const char *const ends[] = {" thunk to ", " clone for ", " function for "};
    size_t words = strcspn(name, ":<(");
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        const char *end = memmem(name, words, ends[i], strlen(ends[i]));
        if (end)
            return (size_t)(end - name) + strlen(ends[i]);
    }
    return 0;
}

char *short_name(const char *name)
{
    char *text = strdup(name);
    if (!text)
        return NULL;
    struct bytes whole = bytes_of_string(text);
    bool is_stub = take_suffix(&whole, "@plt");
    take_through(&(struct bytes){whole.data, whole.size}, " [clone ", &whole);
    text[whole.size] = 0;
    char *own = text + size_of_lead(text);
    struct bytes bare = name_without_signature(own);
    ((char *)memmove(own, bare.data, bare.size))[bare.size] = 0;
    drop_groups(own);
    if (is_stub)
        memcpy(own + strlen(own), "@plt", sizeof("@plt"));
    return text;
}
