#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Part of a file in a process. It may be what mprotect() or later mappings have left of one. */
struct file_mapping {
    uint64_t start, end; /* at run time */
    uint64_t offset;     /* in the file, of `start` */
    bool is_code;        /* it is known to be executable */
};
