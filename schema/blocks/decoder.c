#include "schema/blocks/decoder.h"

#include "schema/blocks/code_columns.h"
#include "schema/blocks/entry_columns.h"
#include "schema/blocks/packed_code.h"
#include "schema/blocks/posting_block.h"
#include "schema/blocks/symbol_block.h"
#include "schema/blocks/unwind_block.h"

void block_decoder_clear(struct block_decoder *decoder)
{
    unpacker_clear(&decoder->unpacker);
    code_builder_clear(&decoder->code);
    entry_reader_clear(&decoder->entries);
}

enum fault block_check(const struct directory *directory, uint32_t index, struct bytes stored,
                       struct unpacker *unpacker)
{
    if (block_checksum(stored) != directory->blocks[index].checksum)
        return FAULT_CORRUPT;
    if (!block_is_packed(directory, index))
        return unpacker_open(unpacker, stored);
    return packed_block_is_sound(stored) ? FAULT_NONE : FAULT_CORRUPT;
}

static enum fault decode_packed(struct block_decoder *decoder, const struct codebook *book,
                                enum block_kind kind, uint32_t number, struct bytes stored,
                                void **ret, size_t *ret_size)
{
    struct packed_block *block;
    enum fault fault = packed_block_open(book, stored, kind != BLOCK_CODE, &block, ret_size);
    if (fault)
        return fault;
    struct entry_source source = {block, book, number, kind == BLOCK_FUNCTIONS};
    if (kind == BLOCK_CODE)
        fault = packed_code_decode(block, book, &decoder->code, ret, ret_size);
    else
        fault = packed_entries_decode(source, &decoder->entries, ret, ret_size);
    free(block);
    return fault;
}

static enum fault decode_columns(struct block_decoder *decoder, enum block_kind kind,
                                 uint32_t number, void **ret, size_t *ret_size)
{
    struct reader *columns = decoder->unpacker.columns;
    switch (kind) {
    case BLOCK_CODE:
        return code_columns_decode(columns, &decoder->code, ret, ret_size);
    case BLOCK_FUNCTIONS:
        return function_columns_decode(columns, number, ret, ret_size);
    case BLOCK_FILES:
        return file_columns_decode(columns, number, ret, ret_size);
    case BLOCK_SYMBOLS:
        return symbol_block_decode(columns, ret, ret_size);
    case BLOCK_UNWIND:
        return unwind_block_decode(columns, ret, ret_size);
    case BLOCK_POSTINGS:
        return posting_block_decode(columns, ret, ret_size);
    case BLOCK_CODEBOOK:
        return codebook_decode(columns, ret, ret_size);
    default:
        *ret = NULL;
        *ret_size = 0;
        return FAULT_NONE;
    }
}

/* A decoder reads all the columns that it knows to their ends. */
static bool has_additions(const struct block_decoder *decoder, enum block_kind kind,
                          const void *decoded)
{
    if (columns_follow(decoder->unpacker.columns, 0))
        return true;
    if (kind == BLOCK_SYMBOLS)
        return ((const struct symbol_block *)decoded)->has_later_kinds;
    const struct posting_block *postings = decoded;
    return kind == BLOCK_POSTINGS && postings->count &&
           postings->postings[postings->count - 1].key >= posting_key(POSTING_SPACES, 0);
}

enum fault block_decode(struct block_decoder *decoder, const struct directory *directory,
                        const struct codebook *book, uint32_t index, struct bytes stored,
                        void **ret, size_t *ret_size)
{
    enum fault fault = block_check(directory, index, stored, &decoder->unpacker);
    if (fault)
        return fault;
    enum block_kind kind = directory_kind(directory, index);
    uint32_t number = index - directory->first[kind];
    if (block_is_packed(directory, index))
        return decode_packed(decoder, book, kind, number, stored, ret, ret_size);
    fault = decode_columns(decoder, kind, number, ret, ret_size);
    if (!fault)
        decoder->met_additions |= has_additions(decoder, kind, *ret);
    return fault;
}
