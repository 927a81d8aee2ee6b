/* The log formats. Each reads a line, without its ending, and says what frames it sees there. */
#pragma once

#include "tools/filter/formats/log.h"

/* Each gives true if the line was of its format. */
bool read_markup(struct log *log, struct bytes line);
bool read_tombstone(struct log *log, struct bytes line);
bool read_coredump(struct log *log, struct bytes line);
bool read_sanitizer(struct log *log, struct bytes line);
bool read_glibc(struct log *log, struct bytes line);
bool read_kernel(struct log *log, struct bytes line);
bool read_segfault(struct log *log, struct bytes line);
bool read_java(struct log *log, struct bytes line);
bool read_valgrind(struct log *log, struct bytes line);
bool read_bare(struct log *log, struct bytes line);
