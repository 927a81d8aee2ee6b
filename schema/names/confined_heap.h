/* A bounded heap for library code that cannot be told of a failure: the call is abandoned instead,
 * and all that it had allocated is freed. names.mk binds that code to it. */
#pragma once

#include "schema/base/bytes.h"

/* It gives memory of this heap, or NULL. */
typedef char *confined_function(const char *argument);

/* Append the text that `function` gives. False if it gives none, or wants more than `limit` bytes
 * in all. If the real heap runs out, `out` has failed. */
bool confined_call(confined_function *function, const char *argument, size_t limit,
                   struct buffer *out);

/* For the library code alone. */
void *confined_malloc(size_t size), *confined_xmalloc(size_t size);
void *confined_realloc(void *memory, size_t size), *confined_xrealloc(void *memory, size_t size);
void confined_free(void *memory);
__attribute__((noreturn)) void confined_abort(void);
__attribute__((noreturn)) void confined_abort_saying(const char *format, ...);
