#include "schema/archive/copy.h"

#include "schema/archive/layer_reader.h"
#include "schema/archive/layout_set.h"
#include "schema/archive/store.h"

typedef bool block_copier(struct layer_reader *layer, uint32_t block, struct buffer *ret,
                          struct error *error);

static bool keep_blocks(struct layer_reader *layer, struct build_copy *build, size_t rank,
                        block_copier *copy_block, struct error *error)
{
    const struct directory *directory = layer->directory;
    size_t count = directory_total(directory) + (size_t)1;
    if (layer->record.blocks != (int64_t)count) {
        catalog_block_error(layer->archive, build_id_bytes(layer->id), layer->record.first_block,
                            FAULT_CORRUPT, error);
        return false;
    }
    build->blocks[rank] = array_create(count, sizeof(struct buffer));
    if (!build->blocks[rank])
        return fail_nomem(error);
    build->block_counts[rank] = count;
    for (size_t i = 0; i < count; i++)
        if (!copy_block(layer, (uint32_t)i, &build->blocks[rank][i], error))
            return false;
    return true;
}

static bool read_layer(struct archive *archive, struct build_copy *build, size_t rank,
                       block_copier *copy_block, struct error *error)
{
    struct layer_reader layer;
    bool ok = layer_reader_open(archive, &build->record.id, &build->record.layers[rank], NULL,
                                &layer, error) &&
              keep_blocks(&layer, build, rank, copy_block, error);
    layer_reader_close(&layer);
    return ok;
}

static bool read_paths(struct archive *archive, struct build_copy *build, enum path_kind kind,
                       strings *ret, struct error *error)
{
    bool ok = catalog_paths_of_kind(archive, &build->record.id, kind, ret, error);
    for (size_t i = 0; ok && i < ret->count; i++) {
        int64_t time;
        ok = catalog_path_time(archive, &build->record, ret->items[i], &time, error) &&
             (vec_push(&build->path_times, time) || fail_nomem(error));
    }
    return ok;
}

static bool read_build(struct archive *archive, const struct build_id *id, block_copier *copy_block,
                       struct build_copy *ret, struct error *error)
{
    if (!catalog_read(archive, id, &ret->record, error))
        return false;
    for (size_t rank = 0; rank < ret->record.layer_count; rank++)
        if (!read_layer(archive, ret, rank, copy_block, error))
            return false;
    ret->has_layers = true;
    bool has_labels = catalog_labels(archive, id, &ret->labels, error);
    return read_paths(archive, ret, PATH_BINARY, &ret->paths, error) &&
           read_paths(archive, ret, PATH_DEBUG_FILE, &ret->debug_paths, error) && has_labels;
}

bool copy_read(struct archive *archive, const struct build_id *id, struct build_copy *ret,
               struct error *error)
{
    if (read_build(archive, id, layer_reader_copy_at, ret, error))
        return true;
    /* SQLite's word for a broken page does not say whose it is. */
    char hex[BUILD_ID_HEX_SIZE];
    if (!strstr(error->message, build_id_format(id, hex)))
        error_prefix(error, "build %s", hex);
    return false;
}

bool copy_read_quickly(struct archive *archive, const struct build_id *id, struct build_copy *ret,
                       struct error *error)
{
    return read_build(archive, id, layer_reader_copy_quickly, ret, error);
}

void copy_clear(struct build_copy *build)
{
    for (size_t rank = 0; rank < BUILD_MAX_LAYERS; rank++) {
        for (size_t i = 0; i < build->block_counts[rank]; i++)
            free(build->blocks[rank][i].data);
        free(build->blocks[rank]);
    }
    strings_clear(&build->paths);
    strings_clear(&build->debug_paths);
    strings_clear(&build->labels);
    free(build->path_times.items);
    *build = (struct build_copy){0};
}

static bool write_layers(struct archive *archive, const struct build_copy *build, bool force,
                         layout_set *layouts, enum copy_outcome *ret, struct error *error)
{
    const struct build_record *source = &build->record;
    struct build_record record;
    bool was_there;
    if (!store_open_build(archive, source, force, &record, &was_there, error))
        return false;
    if (!layout_set_gather(layouts, archive, &record, NULL, error))
        return false;
    size_t known_layouts = layouts->count;
    if (was_there && !layout_set_gather(layouts, archive, source, build->blocks, error))
        return false;
    *ret = layouts->count > known_layouts ? COPY_IMPROVED : COPY_KNOWN;
    for (size_t rank = 0; rank < source->layer_count; rank++) {
        if (!record_wants(&record, &source->layers[rank], force))
            continue;
        if (!store_layer(archive, &record, &source->layers[rank], build->blocks[rank], error))
            return false;
        *ret = was_there ? COPY_IMPROVED : COPY_ADDED;
    }
    return layout_set_store(layouts, archive, &record, error);
}

bool copy_write(struct archive *archive, const struct build_copy *build, bool force,
                enum copy_outcome *ret, struct error *error)
{
    layout_set layouts = {0};
    bool ok = write_layers(archive, build, force, &layouts, ret, error);
    layout_set_clear(&layouts);
    return ok && copy_write_notes(archive, build, error);
}

bool copy_write_notes(struct archive *archive, const struct build_copy *build, struct error *error)
{
    const struct build_id *id = &build->record.id;
    for (size_t i = 0; i < build->paths.count + build->debug_paths.count; i++) {
        bool is_binary = i < build->paths.count;
        const char *path =
            is_binary ? build->paths.items[i] : build->debug_paths.items[i - build->paths.count];
        int64_t time =
            i < build->path_times.count ? build->path_times.items[i] : build->record.added;
        if (!store_path(archive, id, path, is_binary ? PATH_BINARY : PATH_DEBUG_FILE, time, error))
            return false;
    }
    return store_time(archive, id, build->record.added, error) &&
           store_labels(archive, id, &build->labels, error);
}
