/* A process's memory, read through the kernel, so that a bad address is only a failure. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { SMALLEST_PAGE = 4096 };

/* How many bytes could be read. `tid` is any live thread of the process. Safe in a signal handler,
 * but for errno. */
size_t read_process_memory(pid_t tid, uint64_t address, void *buffer, size_t size);
