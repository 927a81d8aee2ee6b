#include "ext/engine/items.h"

struct text *text_create(struct bytes bytes)
{
    size_t size = offsetof(struct text, data) + bytes.size + 1;
    struct text *text = malloc(MAX(size, sizeof(*text)));
    if (!text)
        return NULL;
    *text = (struct text){.item = {.references = 1, .kind = ITEM_NAME, .size = size},
                          .size = (uint32_t)bytes.size,
                          .is_ascii = is_ascii(bytes)};
    *(char *)mempcpy(text->data, bytes.data, bytes.size) = 0;
    return text;
}

void layer_destroy(struct layer *layer)
{
    if (layer)
        free(layer->directory);
    free(layer);
}

static void clear_build(struct build *build)
{
    for (size_t i = 0; i < build->layer_count; i++)
        layer_destroy(build->layers[i]);
    free(build->archive.text);
}

static void clear_row(struct row *row)
{
    for (size_t i = 0; i < row->count; i++) {
        item_release((struct item *)row->frames[i].name);
        item_release((struct item *)row->frames[i].file);
    }
}

void item_release(struct item *item)
{
    if (!item || --item->references)
        return;
    switch (item->kind) {
    case ITEM_BUILD:
        clear_build((struct build *)item);
        break;
    case ITEM_ROW:
        clear_row((struct row *)item);
        break;
    case ITEM_ENTRY:
        item_release((struct item *)((struct entry *)item)->name);
        break;
    case ITEM_NAME:
    case ITEM_PATH:
        if ((struct item *)((struct text *)item)->shown != item)
            item_release((struct item *)((struct text *)item)->shown);
        break;
    default:
        free(((struct block *)item)->decoded);
    }
    free(item);
}
