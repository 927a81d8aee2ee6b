#include "schema/blocks/packed_block.h"

#include "schema/base/hash.h"
#include "schema/base/vec.h"

bool packed_block_is_sound(struct bytes stored)
{
    if (stored.size < PACKED_CHECKSUM_SIZE || stored.size > BLOCK_MAX_SIZE)
        return false;
    return (uint32_t)hash64(stored.data, stored.size - PACKED_CHECKSUM_SIZE, 0) ==
           block_checksum(stored);
}

/* For now their bits count from the end of the table. */
static bool read_pieces(struct bit_reader *reader, const struct codebook *book, bool has_entries,
                        struct packed_block *block)
{
    uint64_t bit = 0;
    for (uint32_t i = 0; i < block->piece_count; i++) {
        if (block->extent > UINT32_MAX)
            return false;
        block->pieces[i] = (struct piece_start){(uint32_t)block->extent, (uint32_t)bit};
        uint64_t extent =
            read_number(reader, book, has_entries ? CODE_PIECE_ENTRIES : CODE_PIECE_BYTES);
        uint64_t bits = read_number(reader, book, CODE_PIECE_BITS);
        if (!extent || extent > UINT64_MAX - block->extent || bits > 8 * reader->size - bit)
            return false;
        block->extent += extent;
        bit += bits;
    }
    block->pieces[block->piece_count] = (struct piece_start){0, (uint32_t)bit};
    return true;
}

static bool read_slots(struct bit_reader *reader, const struct codebook *book, uint64_t count,
                       uint8_t *slot_at, uint8_t *position_of)
{
    if (count > PACKED_SLOTS)
        return false;
    memset(position_of, PACKED_SLOTS, PACKED_SLOTS);
    for (unsigned position = 0; position < count;) {
        uint64_t slot = read_bits(reader, PACKED_SLOT_BITS);
        uint64_t run = read_number(reader, book, CODE_HEADER);
        if (!run || run > count - position || run > PACKED_SLOTS - slot)
            return false;
        for (; run; run--, slot++, position++) {
            if (position_of[slot] != PACKED_SLOTS)
                return false;
            slot_at[position] = (uint8_t)slot;
            position_of[slot] = (uint8_t)position;
        }
    }
    return true;
}

static bool read_table(struct bit_reader *reader, const struct codebook *book, bool has_entries,
                       struct packed_block *block)
{
    uint8_t *room = (uint8_t *)(block->pieces + block->piece_count + 1);
    if (!read_pieces(reader, book, has_entries, block))
        return false;
    if (has_entries) {
        block->slot_at = room;
        block->position_of = room + PACKED_SLOTS;
        if (!read_slots(reader, book, block->extent, room, room + PACKED_SLOTS))
            return false;
        room += 2 * PACKED_SLOTS;
    }
    size_t end = reader->position + block->pieces[block->piece_count].bit;
    if ((end + 7) / 8 != reader->size)
        return false;
    for (uint32_t i = 0; i <= block->piece_count; i++)
        block->pieces[i].bit += (uint32_t)reader->position;
    block->bytes = (struct bytes){memcpy(room, reader->data, reader->size), reader->size};
    return true;
}

enum fault packed_block_open(const struct codebook *book, struct bytes stored, bool has_entries,
                             struct packed_block **ret, size_t *ret_size)
{
    struct bit_reader reader = {stored.data, stored.size - PACKED_CHECKSUM_SIZE, 0};
    uint64_t count = read_number(&reader, book, CODE_HEADER);
    if (count > reader.size * 4 || count > UINT16_MAX || (!count && !has_entries))
        return FAULT_CORRUPT;
    size_t size = sizeof(struct packed_block) + (count + 1) * sizeof(struct piece_start) +
                  (has_entries ? 2 * PACKED_SLOTS : 0) + reader.size;
    struct packed_block *block = malloc(size);
    if (!block)
        return FAULT_NOMEM;
    *block = (struct packed_block){.piece_count = (uint32_t)count};
    if (!read_table(&reader, book, has_entries, block)) {
        free(block);
        return FAULT_CORRUPT;
    }
    *ret = block;
    *ret_size = size;
    return FAULT_NONE;
}
