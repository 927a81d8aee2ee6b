/* Preloaded: overwrites the file VICTIM in place with the file REPLACEMENT, as cp would, just
 * before the program reads it for the READ_NUMBERth time or just after it maps it. Then it makes
 * the file DONE. HOW may be "same size and time", or "renamed" or "deleted" to do only that. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static void meddle(int descriptor)
{
    static atomic_int reads;
    struct stat used, victim;
    if (fstat(descriptor, &used) || stat(getenv("VICTIM"), &victim) ||
        used.st_ino != victim.st_ino || used.st_dev != victim.st_dev ||
        reads++ != atoi(getenv("READ_NUMBER")))
        return;
    close(creat(getenv("DONE"), 0600));
    const char *how = getenv("HOW");
    if (!strcmp(how, "renamed") || !strcmp(how, "deleted")) {
        *how == 'r' ? rename(getenv("VICTIM"), getenv("REPLACEMENT")) : unlink(getenv("VICTIM"));
        return;
    }
    int from = open(getenv("REPLACEMENT"), O_RDONLY),
        to = open(getenv("VICTIM"), O_WRONLY | O_TRUNC);
    while (sendfile(to, from, NULL, 1 << 30) > 0)
        continue;
    /* Time stamps are coarse. */
    for (struct stat now = victim; now.st_ctim.tv_sec == victim.st_ctim.tv_sec &&
                                   now.st_ctim.tv_nsec == victim.st_ctim.tv_nsec;
         fstat(to, &now))
        futimens(to, !strcmp(how, "same size and time")
                         ? (struct timespec[]){victim.st_atim, victim.st_mtim}
                         : NULL);
    close(from);
    close(to);
}

ssize_t read(int descriptor, void *buffer, size_t size)
{
    meddle(descriptor);
    return NEXT(read)(descriptor, buffer, size);
}

ssize_t pread(int descriptor, void *buffer, size_t size, off_t offset)
{
    meddle(descriptor);
    return NEXT(pread)(descriptor, buffer, size, offset);
}

void *mmap(void *address, size_t size, int access, int flags, int descriptor, off_t offset)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the system call gives an address
    void *mapped = (void *)syscall(SYS_mmap, address, size, access, flags, descriptor, offset);
    if (descriptor >= 0)
        meddle(descriptor);
    return mapped;
}
