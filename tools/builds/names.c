#include "tools/builds/names.h"

#include <stdlib.h>

#include "schema/base/words.h"
#include "schema/names/demangle.h"
#include "schema/names/identifier.h"

/* Demanglers differ, and debug information lacks scopes, so the name's own identifier decides. */
bool names_agree(const char *given, const char *name, const char *linkage_name)
{
    if (!name || !linkage_name)
        return false;
    if (!strcmp(given, name) || !strcmp(given, linkage_name))
        return true;
    char *readable = NULL;
    demangle(given, DEMANGLE_FULL, &readable);
    struct bytes identifier = name_identifier(readable ?: given);
    bool same = identifier.size && bytes_equal(identifier, name_identifier(name));
    free(readable);
    return same;
}

bool is_in_every_program(struct bytes function)
{
    return text_is(function, "main") || text_is(function, "_start");
}
