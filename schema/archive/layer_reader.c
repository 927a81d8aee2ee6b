#include "schema/archive/layer_reader.h"

#include "schema/base/hash.h"
#include "schema/blocks/file_block.h"

/* Blocks count from the directory here. */
static bool block_failed(const struct layer_reader *layer, int64_t block, enum fault fault,
                         struct error *error)
{
    catalog_block_error(layer->archive, build_id_bytes(layer->id),
                        layer->record.first_block + block, fault, error);
    return false;
}

bool layer_reader_damaged(const struct layer_reader *layer, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    return fail(error, FAULT_CORRUPT, "%s: build %s is damaged: its blocks do not fit together",
                archive_name(layer->archive), build_id_format(layer->id, hex));
}

static bool stored_bytes(const struct layer_reader *layer, int64_t block, struct bytes *ret,
                         struct error *error)
{
    if (block >= layer->record.blocks)
        return layer_reader_damaged(layer, error);
    if (!layer->blocks)
        return catalog_block(layer->archive, layer->record.first_block + block, ret, error);
    *ret = buffer_bytes(&layer->blocks[block]);
    return true;
}

bool layer_reader_open(struct archive *archive, const struct build_id *id,
                       const struct layer_record *record, const struct buffer *blocks,
                       struct layer_reader *ret, struct error *error)
{
    *ret = (struct layer_reader){archive, id, *record, .blocks = blocks};
    struct bytes stored;
    if (!stored_bytes(ret, 0, &stored, error))
        return false;
    if (blocks)
        ret->record.digest = (int64_t)hash64(stored.data, stored.size, 0);
    size_t size;
    enum fault fault = directory_load(&ret->unpacker, stored, (uint64_t)ret->record.digest,
                                      &ret->directory, &size);
    if (fault)
        return block_failed(ret, 0, fault, error);
    ret->decoded = array_create(ret->directory->first[BLOCK_KINDS], sizeof(*ret->decoded));
    return ret->decoded || fail_nomem(error);
}

void layer_reader_close(struct layer_reader *layer)
{
    for (uint32_t i = 0; layer->decoded && i < layer->directory->first[BLOCK_KINDS]; i++)
        free(layer->decoded[i]);
    free(layer->decoded);
    free(layer->directory);
    unpacker_clear(&layer->unpacker);
    *layer = (struct layer_reader){0};
}

const void *layer_reader_block(struct layer_reader *layer, enum block_kind kind, uint32_t number,
                               struct error *error)
{
    if (number >= directory_count(layer->directory, kind)) {
        layer_reader_damaged(layer, error);
        return NULL;
    }
    uint32_t index = layer->directory->first[kind] + number;
    if (layer->decoded[index])
        return layer->decoded[index];
    struct bytes stored;
    if (!stored_bytes(layer, index + (int64_t)1, &stored, error))
        return NULL;
    size_t size;
    enum fault fault = directory_load_block(layer->directory, index, &layer->unpacker, stored,
                                            &layer->decoded[index], &size);
    if (fault)
        block_failed(layer, index + (int64_t)1, fault, error);
    return layer->decoded[index];
}

void layer_reader_release(struct layer_reader *layer, enum block_kind kind, uint32_t number)
{
    void **decoded = &layer->decoded[layer->directory->first[kind] + number];
    free(*decoded);
    *decoded = NULL;
}

bool layer_reader_copy(struct layer_reader *layer, enum block_kind kind, uint32_t number,
                       struct buffer *ret, struct error *error)
{
    /* Damage is never copied. */
    if (!layer_reader_block(layer, kind, number, error))
        return false;
    layer_reader_release(layer, kind, number);
    struct bytes stored;
    if (!stored_bytes(layer, layer->directory->first[kind] + number + (int64_t)1, &stored, error))
        return false;
    put_bytes(ret, stored.data, stored.size);
    return !ret->failed || fail_nomem(error);
}

const struct function *layer_reader_function(struct layer_reader *layer, uint32_t number,
                                             struct error *error)
{
    const struct function_block *block =
        layer_reader_block(layer, BLOCK_FUNCTIONS, number / FUNCTIONS_PER_BLOCK, error);
    if (!block)
        return NULL;
    if (number % FUNCTIONS_PER_BLOCK < block->count)
        return &block->functions[number % FUNCTIONS_PER_BLOCK];
    layer_reader_damaged(layer, error);
    return NULL;
}

bool layer_reader_file(struct layer_reader *layer, uint32_t file, struct bytes *ret,
                       struct error *error)
{
    *ret = (struct bytes){0};
    if (!file)
        return true;
    const struct file_block *block =
        layer_reader_block(layer, BLOCK_FILES, (file - 1) / FILES_PER_BLOCK, error);
    if (!block)
        return false;
    if ((file - 1) % FILES_PER_BLOCK >= block->count)
        return layer_reader_damaged(layer, error);
    *ret = block->paths[(file - 1) % FILES_PER_BLOCK];
    return true;
}
