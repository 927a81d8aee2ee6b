/* The HTTP server, from its socket to its last request. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "schema/base/error.h"

struct server_options {
    const char *archive;
    const char *address; /* HOST:PORT, or a port on loopback */
    unsigned threads, connections, seconds;
    size_t cache_bytes;
    uint64_t file_cache_bytes;
    __attribute__((format(printf, 1, 2))) void (*say)(const char *format, ...);
};

/* Serve until SIGTERM or SIGINT, and then until the running requests have ended. */
bool server_run(const struct server_options *options, struct error *error);
