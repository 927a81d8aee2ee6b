#include "ingest/stable_file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "schema/base/path.h"

enum { CHANGED = -1 };

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool file_has_changed(int descriptor, const char *path, const struct stat *before)
{
    struct stat now, at_path;
    if (!S_ISREG(before->st_mode))
        return false;
    if (fstat(descriptor, &now))
        return true;
    if (now.st_size != before->st_size || !same_time(now.st_mtim, before->st_mtim))
        return true;
    if (same_time(now.st_ctim, before->st_ctim))
        return false;
    /* A writer may have set the time back, as `cp -p` does. So this is a change, unless something
     * else explains it. */
    if (now.st_nlink != before->st_nlink || now.st_mode != before->st_mode ||
        now.st_uid != before->st_uid || now.st_gid != before->st_gid)
        return false;
    return !stat(path, &at_path) && same_file(&now, &at_path);
}

bool fail_changed(struct error *error)
{
    return fail(error, FAULT_IO, "the file changed while it was read");
}

bool stable_file_adopt(int descriptor, const char *path, struct stable_file *ret,
                       struct error *error)
{
    *ret = (struct stable_file){.descriptor = descriptor};
    if (descriptor < 0 || fstat(descriptor, &ret->status))
        error_set(error, errno == ENOMEM ? FAULT_NOMEM : FAULT_IO, "%s", strerror(errno));
    else if (path && !(ret->path = strdup(path)))
        error_set(error, FAULT_NOMEM, "out of memory");
    else
        return true;
    stable_file_close(ret);
    return false;
}

void stable_file_close(struct stable_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->path);
    file->descriptor = -1;
    file->path = NULL;
}

/* Gives the problem, or 0. */
static int read_exactly(const struct stable_file *file, uint64_t offset, uint8_t *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->descriptor, out + done, size - done, (off_t)(offset + done));
        if (!got)
            return CHANGED;
        if (got < 0 && errno != EINTR)
            return errno;
        done += got < 0 ? 0 : (size_t)got;
    }
    return file->path && file_has_changed(file->descriptor, file->path, &file->status) ? CHANGED
                                                                                       : 0;
}

bool stable_file_read(struct stable_file *file, uint64_t offset, void *buffer, size_t size)
{
    if (file->problem)
        return false;
    int none = 0, problem = read_exactly(file, offset, buffer, size);
    if (problem)
        atomic_compare_exchange_strong(&file->problem, &none, problem);
    return !problem;
}

bool stable_file_check(const struct stable_file *file, struct error *error)
{
    int problem = file->problem;
    if (problem == CHANGED)
        return fail_changed(error);
    return !problem ||
           fail(error, problem == ENOMEM ? FAULT_NOMEM : FAULT_IO, "%s", strerror(problem));
}
