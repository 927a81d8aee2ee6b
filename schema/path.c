#include "schema/path.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

char *path_absolute(const char *path)
{
    char directory[PATH_MAX] = "", *text;
    if (path[0] != '/' && !getcwd(directory, sizeof(directory)))
        return strdup(path);
    if (asprintf(&text, "%s/%s", directory, path) < 0)
        return NULL;

    char *end = text;
    for (const char *part = text; *(part += strspn(part, "/"));) {
        size_t size = strcspn(part, "/");
        if (size == 2 && !memcmp(part, "..", 2)) {
            while (end > text && *--end != '/')
                continue;
        } else if (size != 1 || part[0] != '.') {
            *end++ = '/';
            end = (char *)memmove(end, part, size) + size;
        }
        part += size;
    }
    if (end == text)
        *end++ = '/';
    *end = 0;
    return text;
}
