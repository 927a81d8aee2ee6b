#include "tools/live/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Sandboxes often forbid the system call, and emulators lack it. */
static size_t read_through_proc(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    char digits[16] = "", path[32], *first = digits + sizeof(digits) - 1;
    do
        *--first = (char)('0' + tid % 10);
    while (tid /= 10);
    stpcpy(stpcpy(stpcpy(path, "/proc/"), first), "/mem");
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    ssize_t done = pread(descriptor, buffer, size, (off_t)address);
    close(descriptor);
    return done < 0 ? 0 : (size_t)done;
}

size_t read_process_memory(pid_t tid, uint64_t address, void *buffer, size_t size)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in the target
    struct iovec to = {buffer, size}, from = {(void *)(uintptr_t)address, size};
    /* Not the wrapper, which sanitizers replace with one that inspects the memory. */
    long done = syscall(SYS_process_vm_readv, tid, &to, 1UL, &from, 1UL, 0UL);
    if (done < 0 && (errno == ENOSYS || errno == EPERM))
        return read_through_proc(tid, address, buffer, size);
    return done < 0 ? 0 : (size_t)done;
}
