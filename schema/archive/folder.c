#include "schema/archive/folder.h"

#include <dirent.h>
#include <errno.h>

const char *const archive_suffixes[ARCHIVE_SUFFIXES] = {".db", ".symlite", ".sqlite", ""};

static bool named_by_id(const char *name)
{
    size_t digits = strspn(name, "0123456789abcdef");
    for (size_t i = 0; digits / 2 >= NAMED_ID_MIN_SIZE && i < ARCHIVE_SUFFIXES; i++)
        if (digits % 2 == 0 && !strcmp(name + digits, archive_suffixes[i]))
            return true;
    return false;
}

/* Opening and closing a live database's side files would drop this process's locks on them. */
static bool is_side_file(const char *name)
{
    const char *dash = strrchr(name, '-');
    return dash && (!strcmp(dash, "-journal") || !strcmp(dash, "-wal") || !strcmp(dash, "-shm"));
}

bool archive_folder_list(const char *path, bool all, strings *ret, bool *ret_has_named,
                         struct error *error)
{
    *ret_has_named = false;
    DIR *directory = opendir(path);
    if (!directory)
        return errno == ENOMEM ? fail_nomem(error)
                               : fail(error, FAULT_IO, "%s: %s", path, strerror(errno));
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(directory));) {
        const char *name = entry->d_name;
        if (name[0] == '.' || is_side_file(name))
            continue;
        bool is_named = named_by_id(name);
        *ret_has_named |= is_named;
        if (all || !is_named)
            ok = strings_add(ret, "%s/%s", path, name);
    }
    closedir(directory);
    strings_sort(ret);
    return ok || fail_nomem(error);
}

bool list_archives_in(const char *path, strings *ret, struct error *error)
{
    bool has_named;
    return archive_folder_list(path, true, ret, &has_named, error);
}

bool is_named_like_archive(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (named_by_id(slash ? slash + 1 : path))
        return true;
    const char *suffix = strrchr(path, '.');
    return suffix && (!strcmp(suffix, ".db") || !strcmp(suffix, ".symlite"));
}
