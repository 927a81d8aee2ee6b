#include "schema/archive/copy.h"

#include "schema/archive/layout_set.h"
#include "schema/archive/store.h"
#include "schema/blocks/directory.h"

static bool keep_block(struct bytes stored, struct buffer *ret)
{
    put_bytes(ret, stored.data, stored.size);
    return !ret->failed;
}

static bool read_layer(struct archive *archive, struct unpacker *unpacker, struct build_copy *build,
                       size_t rank, struct error *error)
{
    const struct layer_record *layer = &build->record.layers[rank];
    struct directory *directory = NULL;
    struct bytes stored;
    size_t size;
    if (!catalog_block(archive, layer->first_block, &stored, error))
        return false;
    enum fault fault = directory_load(unpacker, stored, (uint64_t)layer->digest, &directory, &size);
    if (!fault && layer->blocks != directory_total(directory) + 1)
        fault = FAULT_CORRUPT;
    struct buffer *blocks = fault ? NULL : array_create((size_t)layer->blocks, sizeof(*blocks));
    build->blocks[rank] = blocks;
    build->block_counts[rank] = blocks ? (size_t)layer->blocks : 0;
    if (!fault && (!blocks || !keep_block(stored, &blocks[0])))
        fault = FAULT_NOMEM;

    bool ok = true;
    uint32_t index = 0;
    while (ok && !fault && ++index < layer->blocks) {
        void *decoded = NULL;
        if (!(ok = catalog_block(archive, layer->first_block + index, &stored, error)))
            break;
        fault = directory_load_block(directory, index - 1, unpacker, stored, &decoded, &size);
        if (!fault && !keep_block(stored, &blocks[index]))
            fault = FAULT_NOMEM;
        free(decoded);
    }
    free(directory);
    if (fault)
        catalog_block_error(archive, build_id_bytes(&build->record.id), layer->first_block + index,
                            fault, error);
    return ok && !fault;
}

static bool read_build(struct archive *archive, const struct build_id *id,
                       struct unpacker *unpacker, struct build_copy *ret, struct error *error)
{
    if (!catalog_read(archive, id, &ret->record, error))
        return false;
    for (size_t rank = 0; rank < ret->record.layer_count; rank++)
        if (!read_layer(archive, unpacker, ret, rank, error))
            return false;
    return catalog_paths_of_kind(archive, id, PATH_BINARY, &ret->paths, error) &&
           catalog_paths_of_kind(archive, id, PATH_DEBUG_FILE, &ret->debug_paths, error) &&
           catalog_labels(archive, id, &ret->labels, error);
}

bool copy_read(struct archive *archive, const struct build_id *id, struct unpacker *unpacker,
               struct build_copy *ret, struct error *error)
{
    if (read_build(archive, id, unpacker, ret, error))
        return true;
    /* SQLite's word for a broken page does not say whose it is. */
    char hex[BUILD_ID_HEX_SIZE];
    if (!strstr(error->message, build_id_format(id, hex)))
        error_prefix(error, "build %s", hex);
    return false;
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
    return store_time(archive, id, build->record.added, error) &&
           store_paths(archive, id, &build->paths, PATH_BINARY, error) &&
           store_paths(archive, id, &build->debug_paths, PATH_DEBUG_FILE, error) &&
           store_labels(archive, id, &build->labels, error);
}
