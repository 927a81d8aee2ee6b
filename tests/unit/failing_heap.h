/* A heap whose allocations fail on demand. It replaces malloc, so a program includes it once. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <stdbool.h>
#include <string.h>

#include "tests/unit/unit.h"

#define give_up(...) (print_error(__VA_ARGS__), assert_true(false))

static struct {
    bool armed, for_good; /* for good: every later allocation fails too */
    long left, failures, live;
} heap;
static long stride = 1; /* a test may try only every so many allocations */
static _Thread_local bool on_main_thread;

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define WITH_SANITIZER(call) call
#define REAL(name) real_##name __asm__("__interceptor_" #name)
enum { SANITIZED = true };
#else
#define WITH_SANITIZER(call)
#define REAL(name) real_##name __asm__("__libc_" #name)
enum { SANITIZED = false };
#endif
__typeof__(malloc) REAL(malloc);
__typeof__(calloc) REAL(calloc);
__typeof__(realloc) REAL(realloc);
__typeof__(memalign) REAL(memalign);
__typeof__(free) REAL(free);

/* These run before the sanitizer is ready. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define OVERRIDE EARLY __attribute__((visibility("default")))

EARLY static bool refuse(void)
{
    /* The sanitizer cannot start a thread without memory. */
    if (!heap.armed || (SANITIZED && !on_main_thread))
        return false;
    if (heap.left-- != 0 && !(heap.for_good && heap.failures))
        return false;
    heap.failures++;
    errno = ENOMEM;
    return true;
}

EARLY static void *counted(void *memory)
{
    heap.live += memory != NULL;
    return memory;
}

OVERRIDE void *malloc(size_t size)
{
    return refuse() ? NULL : counted(real_malloc(size));
}

OVERRIDE void *calloc(size_t count, size_t size)
{
    return refuse() ? NULL : counted(real_calloc(count, size));
}

OVERRIDE void *realloc(void *old, size_t size)
{
    if (refuse())
        return NULL;
    return old ? real_realloc(old, size) : counted(real_realloc(old, size));
}

OVERRIDE void *aligned_alloc(size_t alignment, size_t size)
{
    return refuse() ? NULL : counted(real_memalign(alignment, size));
}

OVERRIDE void free(void *memory)
{
    heap.live -= memory != NULL;
    real_free(memory);
}

/* The sanitizer's own would not call malloc. */
OVERRIDE char *strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

/* `attempt` arms the heap around what it tests, and says whether that succeeded. Each allocation
 * fails alone, and then every seventh fails together with all that follow it. */
static void fail_each_allocation(bool (*attempt)(const void *context), const void *context)
{
    heap.left = LONG_MAX;
    heap.failures = 0;
    assert_true(attempt(context));
    for (int for_good = 0; for_good < 2; for_good++) {
        long refusals = 0, number = 0;
        do {
            long live = heap.live;
            heap.for_good = for_good;
            heap.left = number;
            heap.failures = 0;
            bool ok = attempt(context);
            assert_true(ok || heap.failures);
            /* The sanitizer allocates behind our back, and looks for leaks itself. */
            if (!SANITIZED && heap.live != live)
                give_up("failing allocation %ld leaks %ld\n", number, heap.live - live);
            refusals += !ok;
            number += for_good ? 7 * stride : stride;
        } while (heap.failures);
        assert_true(refusals > 0);
    }
}
