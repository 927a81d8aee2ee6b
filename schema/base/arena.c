#include "schema/base/arena.h"

#include "schema/base/vec.h"

enum { FIRST_CHUNK_SIZE = 512, LARGEST_CHUNK_SIZE = 1 << 20 };

struct arena_chunk {
    struct arena_chunk *older;
    char text[];
};

const char *arena_copy(struct arena *arena, struct bytes text)
{
    if (text.size >= arena->capacity - arena->used) {
        size_t capacity = MIN(arena->capacity * 2 + FIRST_CHUNK_SIZE, LARGEST_CHUNK_SIZE);
        capacity = MAX(capacity, text.size + 1);
        struct arena_chunk *chunk = malloc(sizeof(*chunk) + capacity);
        if (!chunk)
            return NULL;
        chunk->older = arena->chunk;
        *arena = (struct arena){chunk, 0, capacity};
    }
    char *copy = arena->chunk->text + arena->used;
    if (text.size)
        memcpy(copy, text.data, text.size);
    copy[text.size] = 0;
    arena->used += text.size + 1;
    return copy;
}

void arena_clear(struct arena *arena)
{
    for (struct arena_chunk *chunk = arena->chunk, *older; chunk; chunk = older) {
        older = chunk->older;
        free(chunk);
    }
    *arena = (struct arena){0};
}
