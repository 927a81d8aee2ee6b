/* Files and directories. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <unistd.h>

#include "ingest/ingest.h"
#include "ingest/inputs/gather.h"

bool starts_like_elf(const char *path, bool *ret, struct error *error)
{
    char magic[SELFMAG];
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return fail(error, FAULT_IO, "%s", strerror(errno));
    *ret = read(descriptor, magic, SELFMAG) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
    close(descriptor);
    return true;
}

static bool add_file(struct input_set *set, const char *path, const struct stat *status, bool named,
                     struct error *error)
{
    struct input *input = input_add_file(set, path, path, status);
    strings paths = {0};
    bool ok = input && paths_to_record(path, &paths);
    /* A link in a build-id folder says nothing that the id does not. */
    bool by_id = ok && !named && paths.count > 1 && strstr(paths.items[0], "/.build-id/");
    for (size_t i = by_id ? 1 : 0; ok && i < paths.count; i++)
        ok = input_add_path(input, paths.items[i]);
    if (ok)
        input->named |= named;
    strings_clear(&paths);
    return ok || fail_nomem(error);
}

/* What the user named and is neither ELF nor a package is added too, for its ingest to refuse. */
static void gather_file(struct input_set *set, const char *path, const struct stat *status,
                        bool named)
{
    struct error error;
    bool is_elf = false, has_bytes = S_ISREG(status->st_mode) && status->st_size;
    bool ok = !has_bytes || starts_like_elf(path, &is_elf, &error);
    if (ok && has_bytes && !is_elf && (named || is_named_like_package(path))) {
        if (gather_package(set, path, &error)) {
            if (set->events.opened)
                set->events.opened(status);
            return;
        }
        ok = error.fault == FAULT_FORMAT;
    }
    if (!ok || ((is_elf || named) && !add_file(set, path, status, named, &error)))
        gather_failed(set, path, &error);
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void gather_directory(struct input_set *set, const char *path)
{
    char *roots[] = {(char *)path, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
    struct error error;
    size_t before = set->inputs.count;
    for (FTSENT *entry; walk && (errno = 0, entry = fts_read(walk));) {
        struct stat target;
        set->events.progress(set->events.context, entry->fts_path, "searching", 0, 0);
        if (entry->fts_info == FTS_F) {
            gather_file(set, entry->fts_path, entry->fts_statp, false);
        } else if (entry->fts_info == FTS_SL && !stat(entry->fts_path, &target)) {
            gather_file(set, entry->fts_path, &target, false);
        } else if (entry->fts_errno && entry->fts_errno != ENOENT) {
            error_set(&error, FAULT_IO, "%s", strerror(entry->fts_errno));
            gather_failed(set, entry->fts_path, &error);
        }
    }
    if (errno) {
        error_set(&error, FAULT_IO, "%s", strerror(errno));
        gather_failed(set, path, &error);
    } else if (set->inputs.count == before) {
        error_set(&error, FAULT_NONE, "%s: the directory adds no ELF files", path);
        set->events.warn(set->events.context, error.message);
    }
    if (walk)
        fts_close(walk);
}

void gather_path(struct input_set *set, const char *path)
{
    struct stat status;
    set->events.progress(set->events.context, path, "searching", 0, 0);
    if (stat(path, &status)) {
        struct error error;
        error_set(&error, FAULT_IO, "%s", strerror(errno));
        gather_failed(set, path, &error);
    } else if (S_ISDIR(status.st_mode)) {
        gather_directory(set, path);
    } else {
        gather_file(set, path, &status, true);
    }
}
