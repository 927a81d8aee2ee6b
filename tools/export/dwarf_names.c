#include "tools/export/dwarf_names.h"

#include "schema/names/demangle.h"
#include "schema/names/identifier.h"
#include "schema/names/short_name.h"

uint32_t names_string(struct dwarf_names *names, const char *text)
{
    bool is_new;
    uint32_t number = intern_add(&names->strings,
                                 (struct bytes){(const uint8_t *)text, strlen(text) + 1}, &is_new);
    names->failed |= !number;
    return number > 1 ? (uint32_t)names->strings.ends.items[number - 2] : 0;
}

static void add_part(struct dwarf_names *names, uint32_t offset)
{
    names->failed |= !vec_push(&names->parts, offset);
}

/* An operator's name is last, and may have brackets and scopes of its own. */
static void add_parts(struct dwarf_names *names, char *text)
{
    int depth = 0;
    for (char *at = text; *at && !(at == text && is_operator_name(identifier_at(text))); at++) {
        depth += bracket_step(*at);
        if (depth || at == text || at[0] != ':' || at[1] != ':' || !at[2])
            continue;
        *at++ = 0;
        add_part(names, names_string(names, text));
        text = at + 1;
    }
    add_part(names, names_string(names, text));
}

struct qualified_name names_qualify(struct dwarf_names *names, const char *linkage_name)
{
    struct qualified_name name = {names_string(names, linkage_name),
                                  .first = (uint32_t)names->parts.count};
    char *demangled = NULL;
    names->failed |=
        is_mangled(linkage_name) && demangle(linkage_name, DEMANGLE_NAME_ONLY, &demangled);
    char *shortened = demangled ? short_name(demangled) : NULL;
    names->failed |= demangled && !shortened;
    if (shortened && *shortened)
        add_parts(names, shortened);
    else
        add_part(names, name.linkage_name);
    free(demangled);
    free(shortened);
    name.count = (uint32_t)names->parts.count - name.first;
    return name;
}

struct buffer names_finish(struct dwarf_names *names)
{
    struct buffer section = names->strings.keys;
    section.failed |= names->failed;
    names->strings.keys = (struct buffer){0};
    intern_clear(&names->strings);
    free(names->parts.items);
    return section;
}
