#include "schema/archive/layer_reader.h"

#include "schema/base/hash.h"

/* Blocks count from the directory here. */
static int64_t row_of(const struct layer_reader *layer, uint32_t block)
{
    return layer->record.first_block + (block ? directory_row(layer->directory, block - 1) : 0);
}

static bool block_failed(const struct layer_reader *layer, uint32_t block, enum fault fault,
                         struct error *error)
{
    catalog_block_error(layer->archive, build_id_bytes(layer->id), row_of(layer, block), fault,
                        error);
    return false;
}

bool layer_reader_damaged(const struct layer_reader *layer, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    return fail(error, FAULT_CORRUPT, "%s: build %s is damaged: its blocks do not fit together",
                archive_name(layer->archive), build_id_format(layer->id, hex));
}

bool layer_reader_stored(const struct layer_reader *layer, uint32_t block, struct bytes *ret,
                         struct error *error)
{
    if (block >= layer->record.blocks)
        return layer_reader_damaged(layer, error);
    if (!layer->blocks)
        return catalog_block(layer->archive, row_of(layer, block), ret, error);
    *ret = buffer_bytes(&layer->blocks[block]);
    return true;
}

bool layer_reader_open(struct archive *archive, const struct build_id *id,
                       const struct layer_record *record, const struct buffer *blocks,
                       struct layer_reader *ret, struct error *error)
{
    *ret = (struct layer_reader){archive, id, *record, .blocks = blocks};
    struct bytes stored;
    if (!layer_reader_stored(ret, 0, &stored, error))
        return false;
    if (blocks)
        ret->record.digest = (int64_t)hash64(stored.data, stored.size, 0);
    size_t size;
    enum fault fault = directory_load(&ret->decoder.unpacker, stored, (uint64_t)ret->record.digest,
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
    block_decoder_clear(&layer->decoder);
    *layer = (struct layer_reader){0};
}

/* Decode the directory's blocks[index], and append its bytes to `copy` if that is given. */
static bool decode(struct layer_reader *layer, uint32_t index, struct buffer *copy, void **ret,
                   struct error *error)
{
    const struct codebook *book = NULL;
    if (block_is_packed(layer->directory, index)) {
        book = layer_reader_block(layer, BLOCK_CODEBOOK, 0, error);
        if (!book)
            return false;
    }
    struct bytes stored;
    if (!layer_reader_stored(layer, index + 1, &stored, error))
        return false;
    size_t size;
    enum fault fault =
        block_decode(&layer->decoder, layer->directory, book, index, stored, ret, &size);
    if (fault)
        return block_failed(layer, index + 1, fault, error);
    if (copy)
        put_bytes(copy, stored.data, stored.size);
    return true;
}

const void *layer_reader_block(struct layer_reader *layer, enum block_kind kind, uint32_t number,
                               struct error *error)
{
    if (number >= directory_count(layer->directory, kind)) {
        layer_reader_damaged(layer, error);
        return NULL;
    }
    uint32_t index = layer->directory->first[kind] + number;
    if (!layer->decoded[index])
        decode(layer, index, NULL, &layer->decoded[index], error);
    return layer->decoded[index];
}

void layer_reader_release(struct layer_reader *layer, enum block_kind kind, uint32_t number)
{
    void **decoded = &layer->decoded[layer->directory->first[kind] + number];
    free(*decoded);
    *decoded = NULL;
}

bool layer_reader_copy_at(struct layer_reader *layer, uint32_t block, struct buffer *ret,
                          struct error *error)
{
    if (!block)
        return layer_reader_copy_quickly(layer, block, ret, error);
    void *decoded = NULL;
    if (!decode(layer, block - 1, ret, &decoded, error))
        return false;
    free(decoded);
    return !ret->failed || fail_nomem(error);
}

bool layer_reader_copy_quickly(struct layer_reader *layer, uint32_t block, struct buffer *ret,
                               struct error *error)
{
    struct bytes stored;
    if (!layer_reader_stored(layer, block, &stored, error))
        return false;
    enum fault fault = FAULT_NONE;
    if (block)
        fault = block_check(layer->directory, block - 1, stored, &layer->decoder.unpacker);
    if (fault)
        return block_failed(layer, block, fault, error);
    put_bytes(ret, stored.data, stored.size);
    return !ret->failed || fail_nomem(error);
}

static const struct function *find_entry(struct layer_reader *layer, enum block_kind kind,
                                         uint32_t number, struct error *error)
{
    const struct function_block *block =
        layer_reader_block(layer, kind, number >> directory_slot_bits(layer->directory), error);
    if (!block)
        return NULL;
    const struct function *entry = function_block_find(block, number);
    if (!entry)
        layer_reader_damaged(layer, error);
    return entry;
}

const struct function *layer_reader_function(struct layer_reader *layer, uint32_t number,
                                             struct error *error)
{
    return find_entry(layer, BLOCK_FUNCTIONS, number, error);
}

bool layer_reader_file(struct layer_reader *layer, uint32_t file, struct bytes *ret,
                       struct error *error)
{
    *ret = (struct bytes){0};
    if (!file)
        return true;
    const struct function *entry = find_entry(layer, BLOCK_FILES, file - 1, error);
    if (entry)
        *ret = function_name(entry);
    return entry;
}
