#include "tools/serve/routes.h"

#include "schema/base/words.h"

static bool parse_id(struct bytes text, struct build_id *ret)
{
    for (size_t i = 0; i < text.size; i++)
        if (hex_digit(text.data[i]) < 0)
            return false;
    return build_id_parse(text, ret) && ret->size;
}

/* Clients put a slash after the server's address, even if that ends in one. */
struct route route_of(const char *path)
{
    struct bytes rest = bytes_of_string(path + strspn(path, "/"));
    struct route route = {ROUTE_NONE, {0}};
    if (!rest.size)
        route.kind = ROUTE_HELP;
    else if (text_is(rest, "symbolize"))
        route.kind = ROUTE_SYMBOLIZE;
    else if (take_prefix(&rest, "buildid/"))
        route.kind = take_suffix(&rest, "/debuginfo") && parse_id(rest, &route.id)
                         ? ROUTE_DEBUG_FILE
                         : ROUTE_NONE;
    else if (take_suffix(&rest, ".db") && parse_id(rest, &route.id))
        route.kind = ROUTE_ARCHIVE;
    return route;
}
