/* Run numbered tasks on several threads. */
#pragma once

#include <stddef.h>

#include "schema/base/error.h"

enum { MAX_THREADS = 256 };

/* The cores that this process may use. */
unsigned core_count(void);

/* `worker` is below the number of threads, and no two tasks run with the same one at once. */
typedef bool parallel_task(void *context, size_t task, unsigned worker, struct error *error);

/* Start tasks 0 to count - 1 in order; the caller is worker 0. After a failure no more are started,
 * and `error` is that of the first. If threads cannot be had, fewer do the work. */
bool parallel_for(unsigned threads, size_t count, parallel_task *task, void *context,
                  struct error *error);
