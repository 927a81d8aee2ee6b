/* From the stored bytes of any block of a layer to its decoded form. */
#pragma once

#include "schema/blocks/code_block.h"
#include "schema/blocks/directory.h"
#include "schema/blocks/packed_entries.h"

/* Decodes one block after another. A zeroed one is ready. */
struct block_decoder {
    struct unpacker unpacker;
    struct code_builder code;
    struct entry_reader entries;
    bool met_additions; /* of a later release, which were passed over */
};

void block_decoder_clear(struct block_decoder *decoder);

/* Check stored bytes against the directory's blocks[index], and against their own checksum. A block
 * of columns is then open in the unpacker. */
enum fault block_check(const struct directory *directory, uint32_t index, struct bytes stored,
                       struct unpacker *unpacker);

/* Check them and decode them, as their kind says, into one allocation. A packed block needs the
 * layer's codebook. One of an unknown kind gives NULL. */
enum fault block_decode(struct block_decoder *decoder, const struct directory *directory,
                        const struct codebook *book, uint32_t index, struct bytes stored,
                        void **ret, size_t *ret_size);
