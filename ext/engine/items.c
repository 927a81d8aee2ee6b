#include "ext/engine/items.h"

static void fill_text(struct text *text, struct bytes bytes, enum item_kind kind, size_t size)
{
    *text = (struct text){.item = {.references = 1, .kind = (uint8_t)kind, .size = size},
                          .size = (uint32_t)bytes.size,
                          .is_ascii = is_ascii(bytes)};
    *(char *)mempcpy(text->data, bytes.data, bytes.size) = 0;
}

struct text *text_create(struct bytes bytes)
{
    size_t size = sizeof(struct text) + bytes.size + 1;
    struct text *text = malloc(size);
    if (text)
        fill_text(text, bytes, ITEM_TEXT, size);
    return text;
}

struct entry *entry_create(const struct function *function)
{
    size_t sites = is_long(function->site_count) ? 0 : function->site_count * sizeof(struct site);
    size_t blocks = function->symbol_block_count * sizeof(uint32_t);
    size_t size = sizeof(struct entry) + function->name_size + sizeof(uint32_t) + sites + blocks;
    struct entry *entry = malloc(size);
    if (!entry)
        return NULL;
    entry->decl_file = function->decl_file;
    entry->decl_line = function->decl_line;
    entry->site_count = function->site_count;
    entry->symbol_block_count = function->symbol_block_count;
    fill_text(&entry->name, function_name(function), ITEM_ENTRY, size);
    if (sites)
        memcpy(entry_sites(entry), function->sites, sites);
    if (blocks)
        memcpy(entry_symbol_blocks(entry), function->symbol_blocks, blocks);
    return entry;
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

static void clear_map(struct process_map *map)
{
    for (size_t i = 0; map->builds && i < map->parsed.all.count; i++)
        free(map->builds[i]);
    free(map->builds);
    memory_map_clear(&map->parsed);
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
    case ITEM_MAP:
        clear_map((struct process_map *)item);
        break;
    case ITEM_ENTRY:
        if ((struct item *)((struct text *)item)->shown != item)
            item_release((struct item *)((struct text *)item)->shown);
        free(entry_of(item));
        return;
    case ITEM_SITES:
    case ITEM_TEXT:
        break;
    default:
        free(((struct block *)item)->decoded);
    }
    free(item);
}
