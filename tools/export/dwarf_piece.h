/* The DWARF of a part of a build. Pieces are made side by side, and laid end to end. */
#pragma once

#include "schema/base/intern.h"
#include "tools/export/target.h"

enum piece_section {
    PIECE_INFO,
    PIECE_LINE,
    PIECE_RANGES,
    PIECE_ADDRESS_INDEX,
    PIECE_STRINGS,
    PIECE_SECTIONS
};

/* A zeroed one is empty. */
struct dwarf_piece {
    struct buffer sections[PIECE_SECTIONS];
    /* By the section that they point into: where offsets lie. Those into the units are in the
     * address index, and all others in the units. */
    VEC(uint32_t) offsets[PIECE_SECTIONS];
};

static inline struct buffer *holder_of_offsets(struct dwarf_piece *piece, enum piece_section into)
{
    return &piece->sections[into == PIECE_INFO ? PIECE_ADDRESS_INDEX : PIECE_INFO];
}

/* Append an offset into one of the piece's own sections. */
static inline void put_offset(const struct target *target, struct dwarf_piece *piece,
                              enum piece_section into, size_t offset)
{
    struct buffer *out = holder_of_offsets(piece, into);
    out->failed |= !vec_push(&piece->offsets[into], (uint32_t)out->size);
    put_word(target, out, offset, 4);
}

/* Make its offsets count from the sections' starts. `sizes` are those of the pieces before it, and
 * get its own added. */
bool piece_place(const struct target *target, struct dwarf_piece *piece,
                 uint64_t sizes[PIECE_SECTIONS], struct error *error);

void piece_clear(struct dwarf_piece *piece);
