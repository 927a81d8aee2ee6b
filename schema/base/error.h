/* How every layer reports failure: a kind for programs and a sentence for people. */
#pragma once

#include <stdbool.h>

enum fault {
    FAULT_NONE,
    FAULT_NOMEM,
    FAULT_IO,          /* the system refused: no such file, no permission, disk full, locked */
    FAULT_FORMAT,      /* a file is not of the kind that was asked for */
    FAULT_CORRUPT,     /* it is of that kind, and damaged */
    FAULT_VERSION,     /* an archive from a newer release */
    FAULT_INVALID,     /* a bad argument */
    FAULT_NOT_FOUND,   /* no such build */
    FAULT_AMBIGUOUS,   /* a name fits several builds */
    FAULT_GONE,        /* a thread or process has exited */
    FAULT_INTERRUPTED, /* by sqlite3_interrupt(), so only in SQL */
};

struct error {
    enum fault fault;
    char message[2048]; /* names the file, the place and the cause */
};

void error_set(struct error *error, enum fault fault, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Put "CONTEXT: " before the message. */
void error_prefix(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Set the error and yield false, for `return fail(...)`. */
#define fail(error, ...) (error_set(error, __VA_ARGS__), false)
#define fail_nomem(error) fail(error, FAULT_NOMEM, "out of memory")
