#include "schema/archive/layout_set.h"

#include "schema/archive/layer_reader.h"
#include "schema/archive/store.h"

void layout_set_clear(layout_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free((void *)set->items[i].segments);
    free(set->items);
    *set = (layout_set){0};
}

static bool holds(const layout_set *set, struct segment_table layout)
{
    size_t size = layout.count * sizeof(*layout.segments);
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].count == layout.count &&
            !memcmp(set->items[i].segments, layout.segments, size))
            return true;
    return false;
}

static bool add_layout(layout_set *set, struct segment_table layout)
{
    if (!layout.count || holds(set, layout))
        return true;
    if (!vec_reserve(set, set->count + 1))
        return false;
    struct segment *copy = array_create(layout.count, sizeof(*copy));
    if (!copy)
        return false;
    memcpy(copy, layout.segments, layout.count * sizeof(*copy));
    set->items[set->count++] = (struct segment_table){copy, layout.count};
    return true;
}

bool layout_set_add(layout_set *set, int64_t contents, const struct directory *directory)
{
    struct segment_table own = {directory->segments, directory->segment_count};
    if (contents & CONTENTS_SEGMENTS && contents & CONTENTS_IMAGE && !add_layout(set, own))
        return false;
    /* Beyond the limit, which only a hostile file reaches, comparing them all would take hours. */
    for (size_t i = 0; i < MIN(directory->layout_count, BUILD_MAX_LAYOUTS); i++)
        if (!add_layout(set, directory->layouts[i]))
            return false;
    return true;
}

static bool gather_layer(layout_set *set, struct archive *archive, const struct build_id *id,
                         const struct layer_record *record, const struct buffer *blocks,
                         struct error *error)
{
    struct layer_reader layer;
    bool ok = layer_reader_open(archive, id, record, blocks, &layer, error);
    if (ok && !layout_set_add(set, record->contents, layer.directory))
        ok = fail_nomem(error);
    layer_reader_close(&layer);
    return ok || error->fault == FAULT_CORRUPT;
}

/* Of the layers that have any of `contents`. */
static bool gather(layout_set *set, struct archive *archive, const struct build_record *record,
                   struct buffer *const *blocks, int64_t contents, struct error *error)
{
    for (size_t i = 0; i < record->layer_count; i++) {
        const struct layer_record *layer = &record->layers[i];
        if (layer->contents & contents &&
            !gather_layer(set, archive, &record->id, layer, blocks ? blocks[i] : NULL, error))
            return false;
    }
    return true;
}

bool layout_set_gather(layout_set *set, struct archive *archive, const struct build_record *record,
                       struct buffer *const *blocks, struct error *error)
{
    return gather(set, archive, record, blocks, CONTENTS_IMAGE | CONTENTS_LAYOUTS, error);
}

static bool store_directory(const struct directory *directory, struct archive *archive,
                            struct build_record *record, struct error *error)
{
    struct packer packer = {0};
    struct buffer block = {0};
    enum fault fault = directory_encode(&packer, directory, &block);
    packer_clear(&packer);
    char hex[BUILD_ID_HEX_SIZE];
    if (fault == FAULT_INVALID)
        return fail(error, fault, "%s: the layouts of build %s exceed the limit of %d MiB",
                    archive_name(archive), build_id_format(&record->id, hex), BLOCK_MAX_SIZE >> 20);
    if (fault)
        return fail_nomem(error);
    struct layer_record layer = {CONTENTS_LAYOUTS, .ingester = record_total(record).ingester,
                                 .blocks = 1};
    bool ok = store_layer(archive, record, &layer, &block, error);
    free(block.data);
    return ok;
}

/* The layer replaces the one before it. */
static bool store_others(const layout_set *set, const layout_set *of_layers,
                         struct archive *archive, struct build_record *record, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    if (set->count > BUILD_MAX_LAYOUTS)
        return fail(error, FAULT_INVALID, "%s: build %s already has %d different layouts",
                    archive_name(archive), build_id_format(&record->id, hex), BUILD_MAX_LAYOUTS);
    struct directory directory = {.layouts = array_create(set->count, sizeof(*set->items))};
    if (!directory.layouts)
        return fail_nomem(error);
    for (size_t i = 0; i < set->count; i++)
        if (!holds(of_layers, set->items[i]))
            directory.layouts[directory.layout_count++] = set->items[i];
    bool ok = store_directory(&directory, archive, record, error);
    free(directory.layouts);
    return ok;
}

bool layout_set_store(const layout_set *set, struct archive *archive, struct build_record *record,
                      struct error *error)
{
    /* One layout is some layer's own: only a layer of the binary replaces such a layer. */
    if (set->count < 2)
        return true;
    layout_set all = {0}, of_layers = {0};
    bool ok = layout_set_gather(&all, archive, record, NULL, error);
    if (ok && all.count < set->count)
        ok = gather(&of_layers, archive, record, NULL, CONTENTS_IMAGE, error) &&
             store_others(set, &of_layers, archive, record, error);
    layout_set_clear(&all);
    layout_set_clear(&of_layers);
    return ok;
}
