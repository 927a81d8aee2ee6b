/* A build, written again from an archive alone in a form that other tools read. */
#pragma once

#include <stdio.h>

#include "ext/query/handle.h"
#include "ext/query/outline.h"

/* A handle for each thread, all on the same archives. */
struct export_source {
    struct symlite **handles;
    unsigned threads;
    const struct build_outline *outline;
};

/* Write an ELF debug file to an empty regular file. */
bool export_debug_file(const struct export_source *source, int descriptor, struct error *error);

/* Whether export_debug_file() wrote the file at that path. */
bool is_exported_file(const char *path);

bool export_breakpad(const struct export_source *source, FILE *stream, struct error *error);

enum { BREAKPAD_ID_SIZE = 34, BREAKPAD_NAME_SIZE = BUILD_ID_HEX_SIZE };

/* What minidumps call the build: its soname, or else its file's name. */
const char *breakpad_name(const struct build_outline *outline, char ret[BREAKPAD_NAME_SIZE]);

/* How minidumps identify the build. `ret` gets 33 digits and a NUL. */
const char *breakpad_id(const struct build_id *id, char ret[BREAKPAD_ID_SIZE]);
