/* The unwind rules as Breakpad's STACK CFI records. */
#pragma once

#include "tools/export/export.h"

/* Addresses count from `base`. Code whose rule Breakpad cannot say gets none. `out` is written to
 * `stream` now and then. */
bool put_breakpad_frames(const struct export_source *source, uint64_t base, struct buffer *out,
                         FILE *stream, struct error *error);

/* Write `out` if much has gathered, or with `is_last` in any case. */
bool breakpad_flush(struct buffer *out, FILE *stream, bool is_last, struct error *error);

/* A space, and a number in hex without 0x. */
void put_breakpad_number(struct buffer *out, uint64_t number);
