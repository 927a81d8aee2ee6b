#include "tools/cli/quantities.h"

#include <stdio.h>
#include <string.h>

enum { NOT_A_QUANTITY = -1, MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

struct unit {
    const char *names; /* each between spaces */
    double value;
};

/* A number and a unit in either case, or NOT_A_QUANTITY. */
static int64_t parse_quantity(const char *text, const struct unit *units, size_t count)
{
    size_t digits = strspn(text, "0123456789.");
    char *end, name[16];
    double number = strtod(text, &end);
    if (!digits || end != text + digits ||
        snprintf(name, sizeof(name), " %s ", end + (*end == ' ')) >= (int)sizeof(name))
        return NOT_A_QUANTITY;
    for (size_t i = 0; i < count; i++)
        if (strcasestr(units[i].names, name) && number * units[i].value < 1e18)
            return (int64_t)(number * units[i].value);
    return NOT_A_QUANTITY;
}

/* A bare number, or "m", could mean more than one thing, and the wrong guess deletes builds. */
int64_t option_age(const struct verb *verb, const char *name)
{
    static const struct unit units[] = {
        {" s sec second seconds ", 1},   {" min minute minutes ", MINUTE},
        {" h hour hours ", HOUR},        {" d day days ", DAY},
        {" w week weeks ", 7 * DAY},     {" mo month months ", 30.44 * DAY},
        {" y year years ", 365.25 * DAY}};
    int64_t age = parse_quantity(optarg, units, COUNT_OF(units));
    if (age == NOT_A_QUANTITY)
        usage_error(verb,
                    "%s needs a number and one of s, min, h, d, w, mo, y, such as 90d, not '%s'",
                    name, optarg);
    return age;
}

int64_t option_size(const struct verb *verb, const char *name)
{
    static const struct unit units[] = {{"  b bytes ", 1},  {" k kb ", 1e3},    {" m mb ", 1e6},
                                        {" g gb ", 1e9},    {" t tb ", 1e12},   {" kib ", 1 << 10},
                                        {" mib ", 1 << 20}, {" gib ", 1 << 30}, {" tib ", 0x1p40}};
    int64_t size = parse_quantity(optarg, units, COUNT_OF(units));
    if (size == NOT_A_QUANTITY)
        usage_error(verb, "%s needs a size such as 500M, 20G or 2GiB, not '%s'", name, optarg);
    return size;
}
