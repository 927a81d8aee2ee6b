#include "schema/names/confined_heap.h"

#include <setjmp.h>
#include <stddef.h>
#include <stdlib.h>

#include "schema/base/vec.h"

enum { FIRST_SIZE = 4 << 10 };

/* Nothing is freed before the call ends, so the limit bounds its work too. */
struct chunk {
    struct chunk *older;
    max_align_t data[];
};

struct allocation {
    size_t size;
    max_align_t data[];
};

struct confinement {
    jmp_buf escape;
    size_t left; /* of the limit */
    struct chunk *chunks;
    uint8_t *next, *end;
    struct buffer *out;
    bool has_text;
};

/* The default model would allocate in a loaded library, and abort if it could not. */
static __thread __attribute__((tls_model("initial-exec"))) struct confinement *current;

void confined_abort(void)
{
    longjmp(current->escape, 1);
}

static void add_chunk(size_t size)
{
    struct chunk *chunk = malloc(sizeof(*chunk) + size);
    if (!chunk) {
        current->out->failed = true;
        confined_abort();
    }
    chunk->older = current->chunks;
    current->chunks = chunk;
    current->next = (uint8_t *)chunk->data;
    current->end = current->next + size;
}

void *confined_malloc(size_t size)
{
    if (size > current->left)
        confined_abort();
    size_t whole = sizeof(struct allocation) + (size + _Alignof(max_align_t) - 1) /
                                                   _Alignof(max_align_t) * _Alignof(max_align_t);
    current->left -= MIN(whole, current->left);
    if (!current->next || whole > (size_t)(current->end - current->next))
        add_chunk(MAX(whole, FIRST_SIZE));
    struct allocation *allocation = (struct allocation *)current->next;
    current->next += whole;
    allocation->size = size;
    return allocation->data;
}

void *confined_realloc(void *memory, size_t size)
{
    void *moved = confined_malloc(size);
    if (!memory)
        return moved;
    const struct allocation *old =
        (struct allocation *)((char *)memory - offsetof(struct allocation, data));
    return memcpy(moved, memory, MIN(old->size, size));
}

void *confined_xmalloc(size_t size)
{
    return confined_malloc(size);
}

void *confined_xrealloc(void *memory, size_t size)
{
    return confined_realloc(memory, size);
}

void confined_free(void *memory)
{
    (void)memory;
}

void confined_abort_saying(const char *format, ...)
{
    (void)format;
    confined_abort();
}

static void run(confined_function *function, const char *argument)
{
    if (setjmp(current->escape))
        return;
    const char *text = function(argument);
    current->has_text = text;
    put_text(current->out, text ?: "");
}

bool confined_call(confined_function *function, const char *argument, size_t limit,
                   struct buffer *out)
{
    struct confinement confinement = {.left = limit, .out = out};
    current = &confinement;
    run(function, argument);
    current = NULL;
    for (struct chunk *chunk = confinement.chunks, *older; chunk; chunk = older) {
        older = chunk->older;
        free(chunk);
    }
    return confinement.has_text;
}
