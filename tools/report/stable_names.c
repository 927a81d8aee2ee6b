#include "tools/report/stable_names.h"

#include "schema/base/vec.h"
#include "schema/base/words.h"
#include "schema/names/demangle.h"

size_t size_without_suffixes(const char *name, bool is_go)
{
    static const char *const marks[] = {"cold",     "part",       "isra", "constprop",
                                        "lto_priv", "localalias", "llvm", "specialized",
                                        "__uniq",   "__part"};
    size_t size = strcspn(name, "@");
    for (const char *dot = name;
         !is_go && *dot && (dot = strchr(dot + 1, '.')) && dot < name + size;) {
        struct bytes word = {(const uint8_t *)dot + 1, strcspn(dot + 1, ".@")};
        bool is_suffix = is_mangled(name) && name[1] == 'Z' && !strchr(name, '$');
        is_suffix |= word.size && strspn(dot + 1, "0123456789") == word.size;
        for (size_t i = 0; i < COUNT_OF(marks); i++)
            is_suffix |= text_is(word, marks[i]);
        if (is_suffix)
            return (size_t)(dot - name);
    }
    return is_go || !strcmp(name + size, "@plt") ? strlen(name) : size;
}

void cut_rust_hash(char *name)
{
    enum { HASH_SIZE = sizeof("::h0123456789abcdef") - 1, DIGITS = 16 };
    char *tail = name + strlen(name) - MIN(strlen(name), HASH_SIZE);
    if (!strncmp(tail, "::h", 3) && strspn(tail + 3, "0123456789abcdef") == DIGITS)
        *tail = 0;
}
