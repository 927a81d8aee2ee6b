#include "ingest/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "schema/base/path.h"

int scratch_create(char **ret_path)
{
    char *path;
    if (asprintf(&path, "%s/symlite-XXXXXX", temporary_directory()) < 0) {
        errno = ENOMEM;
        return -1;
    }
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    if (descriptor >= 0 && ret_path)
        *ret_path = path;
    else
        free(path);
    return descriptor;
}

bool may_write_file_of(uint64_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur)
        return true;
    errno = EFBIG;
    return false;
}
