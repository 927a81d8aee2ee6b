/* A layer as a forger would make it: any contents, under the right checksums. It is stored, asked
 * about and encoded again. Blocks are parted by NEXT_FILE, the directory first, and their columns
 * by NEXT_PART. A block with only one part is taken for all that the frame holds, so that the list
 * of columns is fuzzed too. A block may instead begin with one of the markers below.
 *
 * If there is a NEXT_LAYER, what comes before it is stored first, as another build. That is the
 * base, and an empty block stands for the base's at the same index. */
#include <sys/mman.h>

#include "ingest/encode/recode.h"
#include "schema/archive/layer_reader.h"
#include "schema/archive/store.h"
#include "schema/base/hash.h"
#include "schema/blocks/posting_block.h"
#include "tests/fuzz/harness.h"
#include "tools/export/export.h"

#define NEXT_LAYER "<layer>"
#define PACKED "<bits>"     /* then a packed block, without its checksum */
#define CODEBOOK "<book>"   /* then what put_codebook() takes */
#define DIFFERENCE "<diff>" /* then a difference from the base's block at the same index */
#define BASE_ID "ba5eba5eba5eba5e"

enum { MAX_BLOCKS = 16, CHECKSUM_COLUMN = 1 };

struct forged_layer {
    struct buffer blocks[MAX_BLOCKS];
    size_t count;
    struct build_record record;
};

static struct archive *archive;
static struct packer packer;
static struct differ differ;

static bool skip_marker(struct bytes *text, const char *marker)
{
    size_t size = strlen(marker);
    if (text->size < size || memcmp(text->data, marker, size) != 0)
        return false;
    *text = (struct bytes){text->data + size, text->size - size};
    return true;
}

static struct buffer frame_whole(struct bytes contents)
{
    static ZSTD_CCtx *zstd;
    struct buffer frame = {0};
    require((zstd = zstd ?: ZSTD_createCCtx()));
    require(buffer_reserve(&frame, ZSTD_compressBound(contents.size)));
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    frame.size = ZSTD_compress2(zstd, frame.data, frame.capacity, contents.data, contents.size);
    require(!ZSTD_isError(frame.size));
    return frame;
}

/* Column `given` has been filled already, and the input's is left out. */
static struct buffer frame_columns(struct bytes rest, size_t given)
{
    size_t count = 0;
    for (; rest.data && count < BLOCK_MAX_COLUMNS; count++) {
        struct bytes column = cut_at(&rest, NEXT_PART);
        if (count != given)
            put_bytes(&packer.columns[count], column.data, column.size);
    }
    struct buffer frame;
    require(!packer_finish(&packer, count, &frame));
    return frame;
}

static struct buffer frame_codebook(struct bytes text)
{
    struct buffer frame;
    require(!packer_finish(&packer, put_codebook(text, packer.columns), &frame));
    return frame;
}

static struct buffer seal(struct bytes bits)
{
    struct buffer block = {0};
    put_bytes(&block, bits.data, bits.size);
    put_uint(&block, (uint32_t)hash64(bits.data, bits.size, 0), PACKED_CHECKSUM_SIZE);
    return block;
}

/* One that cannot be applied gives a block that is all checksum. */
static struct buffer apply(struct bytes base, struct bytes difference)
{
    uint8_t *old = exact_copy(base), *edits = exact_copy(difference);
    struct buffer block = {0};
    enum fault fault = difference_apply(&differ, (struct bytes){old, base.size},
                                        (struct bytes){edits, difference.size}, &block);
    free(old);
    free(edits);
    require(fault != FAULT_NOMEM);
    if (!fault && difference.data[0] == DIFFERENCE_OF_FRAMES)
        return block;
    size_t size = fault ? 0 : block.size - MIN(block.size, PACKED_CHECKSUM_SIZE);
    struct buffer sealed = seal((struct bytes){block.data ?: base.data, size});
    free(block.data);
    return sealed;
}

static bool has_columns(struct bytes text)
{
    return memmem(text.data, text.size, NEXT_PART, strlen(NEXT_PART));
}

/* `base` may be NULL. */
static struct buffer forge_block(struct bytes text, const struct buffer *base)
{
    if (base && !text.size) {
        struct buffer copy = {0};
        put_bytes(&copy, base->data, base->size);
        return copy;
    }
    if (base && skip_marker(&text, DIFFERENCE))
        return apply(buffer_bytes(base), text);
    if (skip_marker(&text, PACKED))
        return seal(text);
    if (skip_marker(&text, CODEBOOK))
        return frame_codebook(text);
    return has_columns(text) ? frame_columns(text, SIZE_MAX) : frame_whole(text);
}

/* It gets the checksums of the other blocks in place of its own. */
static struct buffer forge_directory(struct bytes text, const struct forged_layer *layer)
{
    if (!has_columns(text))
        return frame_whole(text);
    for (size_t i = 1; i < layer->count; i++)
        put_uint(&packer.columns[CHECKSUM_COLUMN], block_checksum(buffer_bytes(&layer->blocks[i])),
                 4);
    return frame_columns(text, CHECKSUM_COLUMN);
}

static void forge(struct bytes rest, const struct forged_layer *base, struct forged_layer *ret)
{
    struct bytes directory = cut_at(&rest, NEXT_FILE);
    for (ret->count = 1; rest.data && ret->count < MAX_BLOCKS; ret->count++) {
        const struct buffer *old = ret->count < base->count ? &base->blocks[ret->count] : NULL;
        ret->blocks[ret->count] = forge_block(cut_at(&rest, NEXT_FILE), old);
    }
    ret->blocks[0] = forge_directory(directory, ret);
}

static void store(struct forged_layer *forged, const char *hex)
{
    struct build_id id;
    struct layer_record layer = {CONTENTS_DWARF | CONTENTS_SEGMENTS,
                                 .blocks = (int64_t)forged->count};
    struct error error;
    require(build_id_parse(bytes_of_string(hex), &id) && archive_begin_write(archive, &error));
    require(catalog_read(archive, &id, &forged->record, &error));
    require(store_layer(archive, &forged->record, &layer, forged->blocks, &error));
    require(archive_end_write(archive, true, &error));
}

/* Its rows must still give its blocks, however they were shared, and whatever has been removed. */
static void remove_layer(const struct forged_layer *forged)
{
    struct error error;
    require(archive_begin_write(archive, &error));
    struct layer_reader layer;
    bool is_listed = layer_reader_open(archive, &forged->record.id, forged->record.layers, NULL,
                                       &layer, &error) &&
                     directory_total(layer.directory) + 1 == forged->count;
    for (size_t i = 0; i < forged->count; i++) {
        struct bytes got, given = buffer_bytes(&forged->blocks[i]);
        int64_t row = i && is_listed ? directory_row(layer.directory, i - 1) : (int64_t)i;
        require(catalog_block(archive, forged->record.layers->first_block + row, &got, &error));
        require(bytes_equal(got, given) ||
                blocks_are_equal(&differ, DIFFERENCE_OF_FRAMES, got, given));
    }
    layer_reader_close(&layer);
    require(store_remove(archive, &forged->record.id, &forged->record, &error));
    require(archive_end_write(archive, true, &error));
}

/* With `blocks`, or else from the archive. */
static bool recode(const struct build_id *id, const struct layer_record *record,
                   const struct buffer *blocks, struct encoded_layer *ret)
{
    struct job job = {&(struct ingest_options){0}, "input", 1, .archive = archive};
    struct layer_reader layer;
    struct error error;
    require(archive_begin_write(archive, &error));
    bool ok = layer_reader_open(archive, id, record, blocks, &layer, &error) &&
              layer_recode(&job, &layer, ret, &error);
    require(ok || error.fault != FAULT_NOMEM);
    layer_reader_close(&layer);
    require(archive_end_write(archive, true, &error));
    return ok;
}

/* What the encoder gives is sound, and so can be encoded once more. */
static void recode_twice(const struct build_record *record)
{
    struct encoded_layer once = {0}, twice = {0};
    if (recode(&record->id, record->layers, NULL, &once) && once.blocks) {
        struct layer_record layer = {.blocks = (int64_t)once.block_count};
        require(recode(&record->id, &layer, once.blocks, &twice));
    }
    encoded_layer_clear(&once);
    encoded_layer_clear(&twice);
}

/* Whatever decodes as a posting block, and is in order, encodes to the same postings. */
static void round_trip_postings(struct bytes frame)
{
    static struct unpacker unpacker;
    void *decoded[2] = {0};
    size_t size, count = 0;
    if (unpacker_open(&unpacker, frame) || posting_block_decode(unpacker.columns, decoded, &size))
        return;
    const struct posting_block *block = decoded[0];
    uint64_t *pairs = array_create(size, sizeof(*pairs));
    bool valid = pairs;
    for (const struct posting *at = block->postings; at < block->postings + block->count; at++) {
        valid &= !(at->key >> (64 - POSTING_ITEM_BITS)) && (!count || at[-1].key < at->key);
        for (uint32_t k = 0; valid && k < at->count; k++, count++) {
            uint32_t item = block->items[at->first + k];
            pairs[count] = at->key << POSTING_ITEM_BITS | item;
            valid = !(item >> POSTING_ITEM_BITS) && (!k || pairs[count - 1] < pairs[count]);
        }
    }
    struct buffer again = {0};
    if (valid) {
        require(!posting_block_encode(&packer, pairs, count, &again));
        require(!unpacker_open(&unpacker, buffer_bytes(&again)));
        require(!posting_block_decode(unpacker.columns, decoded + 1, &size));
        const struct posting_block *copy = decoded[1];
        require(copy->count == block->count);
        require(!memcmp(copy->postings, block->postings, block->count * sizeof(struct posting)));
        require(!memcmp(copy->items, block->items, count * sizeof(uint32_t)));
    }
    free(again.data);
    free(pairs);
    free(decoded[0]);
    free(decoded[1]);
}

static void clear_layer(struct forged_layer *forged)
{
    if (forged->count)
        remove_layer(forged);
    for (size_t i = 0; i < forged->count; i++) {
        round_trip_postings(buffer_bytes(&forged->blocks[i]));
        free(forged->blocks[i].data);
    }
}

static void export_both_ways(void)
{
    struct symlite own = {archive->db, host_engine, NULL}, *handle = &own;
    struct build_outline outline;
    struct export_source source = {&handle, 1, &outline};
    struct build_id id;
    struct error error;
    FILE *file = fdopen(memfd_create("export", 0), "w");
    require(file && build_id_parse(bytes_of_string(SEED_ID), &id));
    if (outline_read(host_engine, &id, &outline, &error)) {
        memcpy(outline.record.arch, "x86_64", sizeof("x86_64"));
        export_debug_file(&source, fileno(file), &error);
        export_breakpad(&source, file, &error);
    }
    outline_clear(&outline);
    fclose(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    archive = archive ?: host_open();
    struct forged_layer base = {0}, layer = {0};
    struct bytes rest = {data, size}, first = cut_at(&rest, NEXT_LAYER);
    if (rest.data) {
        forge(first, &layer, &base);
        store(&base, BASE_ID);
    }
    forge(rest.data ? rest : first, &base, &layer);
    store(&layer, SEED_ID);
    ask_about_blocks(archive);
    export_both_ways();
    recode_twice(&layer.record);
    clear_layer(&base);
    clear_layer(&layer);
    return 0;
}
