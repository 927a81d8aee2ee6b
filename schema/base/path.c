#include "schema/base/path.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

const char *temporary_directory(void)
{
    const char *directory = secure_getenv("TMPDIR");
    return directory && directory[0] == '/' ? directory : "/tmp";
}

char *path_absolute(const char *path)
{
    char directory[PATH_MAX] = "";
    return path[0] == '/' || getcwd(directory, sizeof(directory)) ? path_join(directory, path)
                                                                  : strdup(path);
}

char *path_join(const char *directory, const char *path)
{
    char *text;
    if (asprintf(&text, "/%s/%s", path[0] == '/' ? "" : directory, path) < 0)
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

bool stamp_is_reliable(struct timespec changed)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double age =
        (double)(now.tv_sec - changed.tv_sec) + (double)(now.tv_nsec - changed.tv_nsec) / 1e9;
    return age > (changed.tv_nsec ? 0.05 : 2) || age < -2;
}
