#include "tools/filter/held_output.h"

enum { MAX_FRAMES = 512 };

void held_begin_line(struct held_output *held)
{
    held->claims.count = held->appended;
}

void held_begin_frame(struct held_output *held, bool continues_stack)
{
    if (continues_stack && ++held->frames < MAX_FRAMES)
        return;
    for (size_t i = 0; i < held->claims.count; i++)
        held->claims.items[i].module = 0;
    held->frames = 0;
}

bool held_claim(struct held_output *held, uint64_t module, size_t start, size_t end)
{
    return vec_push(&held->claims, (struct claim){module, start, end, false});
}

size_t held_withdraw(struct held_output *held, uint64_t module)
{
    size_t count = 0;
    for (size_t i = 0; i < held->claims.count; i++) {
        struct claim *claim = &held->claims.items[i];
        if (claim->module != module || claim->is_withdrawn)
            continue;
        claim->is_withdrawn = true;
        count++;
    }
    return count;
}

void held_append_line(struct held_output *held)
{
    for (; held->appended < held->claims.count; held->appended++) {
        held->claims.items[held->appended].start += held->text.size;
        held->claims.items[held->appended].end += held->text.size;
    }
}

void held_release(struct held_output *held, void (*write)(void *context, struct bytes text),
                  void *context)
{
    if (!held->appended)
        return;
    const struct buffer *text = &held->text;
    struct claim *claims = held->claims.items;
    size_t at = 0;
    for (size_t i = 0; i < held->appended; i++) {
        if (!claims[i].is_withdrawn || claims[i].start >= text->size)
            continue;
        write(context, (struct bytes){text->data + at, claims[i].start - at});
        at = MIN(claims[i].end, text->size);
    }
    if (at < text->size)
        write(context, (struct bytes){text->data + at, text->size - at});
    buffer_reset(&held->text);
    held->claims.count -= held->appended;
    memmove(claims, claims + held->appended, held->claims.count * sizeof(*claims));
    held->appended = 0;
}

void held_clear(struct held_output *held)
{
    free(held->text.data);
    free(held->claims.items);
}
