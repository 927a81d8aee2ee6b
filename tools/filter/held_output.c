#include "tools/filter/held_output.h"

enum { MAX_FRAMES = 512 };

void holding_begin_line(struct holding *holding)
{
    holding->claims.count = holding->placed;
}

void holding_begin_frame(struct holding *holding, bool continues_stack)
{
    if (continues_stack && ++holding->frames < MAX_FRAMES)
        return;
    for (size_t i = 0; i < holding->claims.count; i++)
        holding->claims.items[i].module = 0;
    holding->frames = 0;
}

bool holding_claim(struct holding *holding, uint64_t module, size_t start, size_t end)
{
    return vec_push(&holding->claims, (struct claim){module, start, end, false});
}

size_t holding_withdraw(struct holding *holding, uint64_t module)
{
    size_t count = 0;
    for (size_t i = 0; i < holding->claims.count; i++) {
        struct claim *claim = &holding->claims.items[i];
        if (claim->module != module || claim->is_withdrawn)
            continue;
        claim->is_withdrawn = true;
        count++;
    }
    return count;
}

void holding_place(struct holding *holding)
{
    for (; holding->placed < holding->claims.count; holding->placed++) {
        holding->claims.items[holding->placed].start += holding->text.size;
        holding->claims.items[holding->placed].end += holding->text.size;
    }
}

void holding_release(struct holding *holding, void (*write)(void *context, struct bytes text),
                     void *context)
{
    if (!holding->placed)
        return;
    const struct buffer *text = &holding->text;
    struct claim *claims = holding->claims.items;
    size_t at = 0;
    for (size_t i = 0; i < holding->placed; i++) {
        if (!claims[i].is_withdrawn || claims[i].start >= text->size)
            continue;
        write(context, (struct bytes){text->data + at, claims[i].start - at});
        at = MIN(claims[i].end, text->size);
    }
    if (at < text->size)
        write(context, (struct bytes){text->data + at, text->size - at});
    buffer_reset(&holding->text);
    holding->claims.count -= holding->placed;
    memmove(claims, claims + holding->placed, holding->claims.count * sizeof(*claims));
    holding->placed = 0;
}

void holding_clear(struct holding *holding)
{
    free(holding->text.data);
    free(holding->claims.items);
}
