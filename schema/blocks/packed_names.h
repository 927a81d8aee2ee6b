/* The names and paths of format 2. Each begins like the one before, and goes on with bytes and with
 * copies from its piece or from the layer's dictionary. docs/format-packed.md specifies them. */
#pragma once

#include "schema/blocks/packed_writer.h"

/* The names so far, each with its NUL. Zero it; free(text.data) releases it. */
struct name_window {
    struct buffer text;
    size_t piece; /* where the piece's begin */
    size_t last;  /* where the last one begins */
};

static inline void name_window_start_piece(struct name_window *window)
{
    window->piece = window->last = window->text.size;
}

/* Append the next name. If it is damaged, it may have a NUL inside. */
enum fault read_packed_name(struct bit_reader *reader, const struct codebook *book,
                            struct name_window *window);

enum { NAME_HASH_BITS = 11 };

/* Zero it. */
struct name_writer {
    struct name_window window;
    /* The window's positions plus one, chained by the hash of their first bytes. */
    uint32_t newest[1 << NAME_HASH_BITS];
    VEC(uint32_t) older;
};

void name_writer_start_piece(struct name_writer *writer);
void put_packed_name(struct name_writer *writer, struct packed_writer *out, struct bytes name);
void name_writer_clear(struct name_writer *writer);

size_t common_prefix(const uint8_t *a, const uint8_t *b, size_t limit);
