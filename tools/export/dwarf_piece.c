#include "tools/export/dwarf_piece.h"

bool piece_place(const struct target *target, struct dwarf_piece *piece,
                 uint64_t sizes[PIECE_SECTIONS], struct error *error)
{
    for (enum piece_section which = 0; which < PIECE_SECTIONS; which++) {
        if (piece->sections[which].failed)
            return fail_nomem(error);
        if (sizes[which] + piece->sections[which].size > INT32_MAX)
            return fail(error, FAULT_INVALID,
                        "a section of its DWARF would be above the limit of 2 GiB");
    }
    for (enum piece_section into = 0; into < PIECE_SECTIONS; into++) {
        struct buffer *holder = holder_of_offsets(piece, into);
        for (size_t i = 0; sizes[into] && i < piece->offsets[into].count; i++) {
            uint32_t at = piece->offsets[into].items[i];
            struct reader reader = reader_at(buffer_bytes(holder), at, target->big_endian);
            patch_word(target, holder, at, read_uint(&reader, 4) + sizes[into], 4);
        }
        sizes[into] += piece->sections[into].size;
    }
    return true;
}

void piece_clear(struct dwarf_piece *piece)
{
    for (enum piece_section which = 0; which < PIECE_SECTIONS; which++) {
        free(piece->sections[which].data);
        free(piece->offsets[which].items);
    }
}
