#include "ingest/elf/debug_paths.h"

#include <limits.h>
#include <unistd.h>

#include "schema/base/build_id.h"
#include "schema/base/path.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

/* A debug directory, and the directory of the referring file as that sees it. */
static bool add_debug_dir(const struct companion *wanted, const char *debug_dir, const char *home,
                          struct debug_paths *ret)
{
    if (wanted->id.size >= 2 && wanted->id.size <= BUILD_ID_MAX_SIZE) {
        char hex[BUILD_ID_HEX_SIZE];
        hex_format(wanted->id, hex);
        if (!strings_add(&ret->by_id, "%s/.build-id/%.2s/%s%s", debug_dir, hex, hex + 2,
                         wanted->suffix) ||
            !strings_add(&ret->by_id, "%s/%.2s/%s%s", debug_dir, hex, hex + 2, wanted->suffix))
            return false;
    }
    const char *name = wanted->name;
    if (!name)
        return true;
    if (!strncmp(name, SYSTEM_DEBUG_DIR "/", sizeof(SYSTEM_DEBUG_DIR)))
        name += sizeof(SYSTEM_DEBUG_DIR);
    return strings_add(&ret->by_name, "%s%s/%s", debug_dir, home, name) &&
           strings_add(&ret->by_name, "%s/%s", debug_dir, name) &&
           (!strchr(name, '/') || strings_add(&ret->by_name, "%s/%s", debug_dir, basename(name)));
}

/* An unpacked package, or a copied debug directory, refers to its files as if it were installed.
 * Any directory above the referring file may be its root, up to the real one. */
static bool add_roots_above(const struct companion *wanted, const char *home,
                            struct debug_paths *ret)
{
    strings roots = {0};
    bool ok = true;
    for (int size = (int)strlen(home); ok && size >= 0; size--) {
        if (home[size] && home[size] != '/')
            continue;
        bool is_debug_dir = !strncmp(home + size, "/.build-id", 10);
        ok = strings_add(&roots, "%.*s%s", size, home, is_debug_dir ? "" : SYSTEM_DEBUG_DIR);
        if (ok && !access(roots.items[roots.count - 1], X_OK))
            ok = add_debug_dir(wanted, roots.items[roots.count - 1], home + size, ret);
    }
    strings_clear(&roots);
    return ok;
}

static bool add_beside(const struct companion *wanted, const char *home, strings *ret)
{
    const char *name = wanted->name, *directory = wanted->directory;
    if (name[0] == '/')
        return strings_add(ret, "%s", name) && strings_add(ret, "%s/%s", home, basename(name));
    return (!directory || strings_add(ret, "%s/%s", directory, name)) &&
           (!directory || directory[0] == '/' ||
            strings_add(ret, "%s/%s/%s", home, directory, name)) &&
           strings_add(ret, "%s/%s", home, name) && strings_add(ret, "%s/.debug/%s", home, name) &&
           (!strchr(name, '/') || strings_add(ret, "%s/%s", home, basename(name)));
}

/* `path` is that of the referring file, and is cut. */
static bool add_around(const struct ingest_options *options, const struct companion *wanted,
                       char *path, struct debug_paths *ret)
{
    char *slash = strrchr(path, '/');
    *(slash ?: path) = 0;
    bool ok = !wanted->name || add_beside(wanted, path, &ret->by_name);
    for (size_t i = 0; ok && i < options->debug_dirs.count; i++)
        ok = add_debug_dir(wanted, options->debug_dirs.items[i], path, ret);
    return ok && add_roots_above(wanted, path, ret);
}

bool debug_paths_list(const struct ingest_options *options, const struct companion *wanted,
                      struct debug_paths *ret)
{
    char real[PATH_MAX], *given = path_absolute(wanted->near);
    if (!given)
        return false;
    bool is_link = realpath(wanted->near, real) && strcmp(real, given) != 0;
    bool ok = add_around(options, wanted, given, ret) &&
              (!is_link || add_around(options, wanted, real, ret));
    free(given);
    return ok;
}
