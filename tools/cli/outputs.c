#include "tools/cli/outputs.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <unistd.h>

#include "ingest/traces/sqlite_header.h"
#include "schema/base/path.h"
#include "tools/cli/cli.h"

enum { MAX_LINKS = 40 };

/* Who may read every input so far. */
enum readers { READERS_ALL, READERS_GROUP, READERS_OWNER };

struct file_number {
    dev_t device;
    ino_t inode;
};

static struct {
    pthread_mutex_t lock;
    enum readers readers;
    gid_t group; /* for READERS_GROUP */
    VEC(struct file_number) files;
    const char *new_database;
} inputs = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The permissions that a file of this group must not have. */
static mode_t forbidden(gid_t group)
{
    if (inputs.readers == READERS_ALL)
        return 0;
    return inputs.readers == READERS_GROUP && group == inputs.group ? S_IRWXO : S_IRWXO | S_IRWXG;
}

static void restrict_database(void)
{
    struct stat status;
    if (inputs.new_database && !stat(inputs.new_database, &status) &&
        status.st_mode & forbidden(status.st_gid))
        chmod(inputs.new_database, status.st_mode & ALLPERMS & ~forbidden(status.st_gid));
}

static void add_readers(const struct stat *status)
{
    if (status->st_mode & S_IROTH || inputs.readers == READERS_OWNER)
        return;
    bool is_same_group = inputs.readers == READERS_ALL || inputs.group == status->st_gid;
    inputs.readers = status->st_mode & S_IRGRP && is_same_group ? READERS_GROUP : READERS_OWNER;
    inputs.group = status->st_gid;
    /* SQLite makes its own files. */
    umask(umask(S_IRWXO | S_IRWXG) | forbidden(getegid()));
    restrict_database();
}

void note_input(const struct stat *status)
{
    pthread_mutex_lock(&inputs.lock);
    need_memory(vec_push(&inputs.files, (struct file_number){status->st_dev, status->st_ino}));
    add_readers(status);
    pthread_mutex_unlock(&inputs.lock);
}

static void note_directory(const char *path)
{
    DIR *directory = opendir(path);
    struct stat status;
    for (struct dirent *entry; directory && (entry = readdir(directory));)
        if (!fstatat(dirfd(directory), entry->d_name, &status, 0) && S_ISREG(status.st_mode))
            note_input(&status);
    if (directory)
        closedir(directory);
}

void note_input_path(const char *path)
{
    struct stat status;
    if (strcmp(path, "-") ? stat(path, &status) : fstat(STDIN_FILENO, &status))
        return;
    note_input(&status);
    if (S_ISDIR(status.st_mode))
        note_directory(path);
}

/* A directory may give its own group to what is made in it. */
static void restrict_database_at_exit(void)
{
    restrict_database();
    free(inputs.files.items);
}

void note_database(const char *path)
{
    if (!access(path, F_OK))
        return;
    inputs.new_database = path;
    atexit(restrict_database_at_exit);
}

static bool is_input(const struct stat *status)
{
    for (size_t i = 0; i < inputs.files.count; i++)
        if (inputs.files.items[i].device == status->st_dev &&
            inputs.files.items[i].inode == status->st_ino)
            return true;
    return false;
}

const char *why_not_replace(const char *path)
{
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return NULL;
    if (is_input(&status))
        return "its input";
    uint8_t data[SQLITE_HEADER_SIZE] = {0};
    FILE *file = fopen(path, "re");
    struct bytes head = {data, file ? fread(data, 1, sizeof(data), file) : 0};
    if (file)
        fclose(file);
    if (head.size && starts_as_sqlite(head))
        return "the database";
    if (!memcmp(data, ELFMAG, SELFMAG))
        return "the binary";
    return memcmp(data, "PERFILE2", 8) ? NULL : "the recording";
}

static bool refused(const char *path, struct error *error)
{
    return fail(error, FAULT_IO, "%s: %s", path, strerror(errno));
}

/* A link is written through, even to a file that is not there yet. */
static char *follow_links(const char *path)
{
    char *target = strdup(path);
    char next[PATH_MAX];
    ssize_t size;
    for (int count = 0; target && count < MAX_LINKS; count++) {
        if ((size = readlink(target, next, sizeof(next) - 1)) < 0)
            break;
        next[size] = 0;
        int kept = next[0] == '/' ? 0 : (int)(basename(target) - target);
        char *joined;
        if (asprintf(&joined, "%.*s%s", kept, target, next) < 0)
            joined = NULL;
        free(target);
        target = joined;
    }
    need_memory(target);
    return target;
}

static bool open_temporary(struct replacement *ret, struct error *error)
{
    ret->target = follow_links(ret->path);
    int kept = (int)(basename(ret->target) - ret->target);
    need_memory(asprintf(&ret->temporary, "%.*s.symlite-XXXXXX", kept, ret->target) >= 0);
    int descriptor = mkostemp(ret->temporary, O_CLOEXEC);
    if (descriptor >= 0) {
        need_memory((ret->stream = fdopen(descriptor, "w")));
        return true;
    }
    refused(ret->path, error);
    free(ret->target);
    free(ret->temporary);
    return false;
}

/* /dev/stdout may lead to a regular file, which the shell has opened and emptied. */
static bool is_written_directly(const char *path, const struct stat *status)
{
    return !S_ISREG(status->st_mode) || !strncmp(path, "/dev/std", 8) ||
           !strncmp(path, "/dev/fd/", 8) || !strncmp(path, "/proc/", 6);
}

bool replacement_open(const char *path, struct replacement *ret, struct error *error)
{
    *ret = (struct replacement){.path = path};
    struct stat status;
    if (stat(path, &status))
        return errno == ENOENT ? open_temporary(ret, error) : refused(path, error);
    if (is_written_directly(path, &status))
        return (ret->stream = fopen(path, "ae")) || refused(path, error);
    if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
        return refused(path, error);
    return open_temporary(ret, error);
}

/* Those of the earlier file, or else of any new one, as far as the inputs allow. */
static bool set_permissions(int descriptor, const char *target)
{
    mode_t mask = umask(0), mode = DEFFILEMODE & ~mask;
    umask(mask);
    struct stat old, own;
    if (!stat(target, &old)) {
        mode = old.st_mode & ACCESSPERMS;
        if (fchown(descriptor, old.st_uid, old.st_gid) && fchown(descriptor, (uid_t)-1, old.st_gid))
            mode &= ~(mode_t)S_IRWXG;
    }
    /* A file system without permissions refuses them. */
    return !fstat(descriptor, &own) &&
           (!fchmod(descriptor, mode & ~forbidden(own.st_gid)) || errno == EPERM);
}

static bool put_in_place(struct replacement *replacement, struct error *error)
{
    const char *reason = replacement->is_export ? NULL : why_not_replace(replacement->target);
    if (reason)
        return fail(error, FAULT_INVALID, "the report would overwrite %s %s", reason,
                    replacement->path);
    int descriptor = fileno(replacement->stream);
    if (fflush(replacement->stream) || !set_permissions(descriptor, replacement->target) ||
        (!replacement->is_export && fsync(descriptor)) ||
        rename(replacement->temporary, replacement->target))
        return refused(replacement->path, error);
    return true;
}

bool replacement_close(struct replacement *replacement, bool ok, struct error *error)
{
    if (ok && replacement->temporary)
        ok = put_in_place(replacement, error);
    if (!ok && replacement->temporary)
        unlink(replacement->temporary);
    if (fclose(replacement->stream) && ok)
        ok = refused(replacement->path, error);
    free(replacement->target);
    free(replacement->temporary);
    return ok;
}
