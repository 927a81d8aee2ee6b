/* A layer as a forger would make it: any contents, under the right checksums. Blocks are parted by
 * NEXT_FILE, the directory first, and their columns by NEXT_PART. A block with only one part is
 * taken for all that the frame holds, so that the list of columns is fuzzed too. */
#include "schema/archive/store.h"
#include "schema/blocks/directory.h"
#include "schema/blocks/posting_block.h"
#include "tests/fuzz/harness.h"

enum { MAX_BLOCKS = 12, CHECKSUM_COLUMN = 1 };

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

/* A directory gets the checksums of the `listed` blocks in place of its own. */
static struct buffer pack(struct bytes rest, const struct buffer *listed, size_t listed_count)
{
    static struct packer packer;
    if (!memmem(rest.data, rest.size, NEXT_PART, strlen(NEXT_PART)))
        return frame_whole(rest);
    size_t count = 0;
    for (; rest.data && count < BLOCK_MAX_COLUMNS; count++) {
        struct bytes column = cut_at(&rest, NEXT_PART);
        if (!listed_count || count != CHECKSUM_COLUMN)
            put_bytes(&packer.columns[count], column.data, column.size);
    }
    for (size_t i = 0; i < listed_count; i++)
        put_uint(&packer.columns[CHECKSUM_COLUMN], block_checksum(buffer_bytes(&listed[i])), 4);
    struct buffer frame;
    require(!packer_finish(&packer, count, &frame));
    return frame;
}

/* Whatever decodes as a posting block, and is in order, encodes to the same postings. */
static void round_trip_postings(struct bytes frame)
{
    static struct packer packer;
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

/* It covers the layer before it, and so replaces that. */
static void store(struct archive *archive, const struct buffer *blocks, size_t count)
{
    struct build_id id;
    struct build_record record;
    struct layer_record layer = {CONTENTS_DWARF | CONTENTS_SEGMENTS, .blocks = (int64_t)count};
    struct error error;
    require(build_id_parse(bytes_of_string(SEED_ID), &id) && archive_begin_write(archive, &error));
    require(catalog_read(archive, &id, &record, &error));
    require(store_layer(archive, &record, &layer, blocks, &error));
    require(archive_end_write(archive, true, &error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct archive *archive;
    archive = archive ?: host_open();
    struct bytes rest = {data, size}, directory = cut_at(&rest, NEXT_FILE);
    struct buffer blocks[MAX_BLOCKS];
    size_t count = 1;
    while (rest.data && count < MAX_BLOCKS)
        blocks[count++] = pack(cut_at(&rest, NEXT_FILE), NULL, 0);
    blocks[0] = pack(directory, blocks + 1, count - 1);
    store(archive, blocks, count);
    ask_about_blocks(archive);
    while (count--) {
        round_trip_postings(buffer_bytes(&blocks[count]));
        free(blocks[count].data);
    }
    return 0;
}
