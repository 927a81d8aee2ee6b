/* The kind of ELF file that a build was, and numbers as such a file holds them. */
#pragma once

#include "ext/query/outline.h"

struct target {
    struct elf_header header;
    uint16_t type;
    uint8_t address_size;
    bool big_endian;
};

/* FAULT_INVALID if the archive does not say enough. */
bool target_of(const struct build_outline *outline, struct target *ret, struct error *error);

static inline void store_word(const struct target *target, uint8_t *at, uint64_t value, size_t size)
{
    uint64_t word = target->big_endian ? htobe64(value << (64 - 8 * size)) : htole64(value);
    memcpy(at, &word, size);
}

static inline void put_word(const struct target *target, struct buffer *out, uint64_t value,
                            size_t size)
{
    if (buffer_reserve(out, size)) {
        store_word(target, out->data + out->size, value, size);
        out->size += size;
    }
}

static inline void put_address(const struct target *target, struct buffer *out, uint64_t address)
{
    if (target->address_size == 8)
        put_word(target, out, address, 8);
    else
        put_word(target, out, address, 4);
}

/* Replace a word that was put before. */
static inline void patch_word(const struct target *target, struct buffer *out, size_t at,
                              uint64_t value, size_t size)
{
    if (!out->failed)
        store_word(target, out->data + at, value, size);
}

/* DWARF starts each unit with its length. This leaves room, and gives the place. */
static inline size_t open_length(const struct target *target, struct buffer *out)
{
    put_word(target, out, 0, 4);
    return out->size - 4;
}

static inline void close_length(const struct target *target, struct buffer *out, size_t at)
{
    patch_word(target, out, at, out->size - at - 4, 4);
}

/* Signed LEB128. */
static inline void put_signed(struct buffer *out, int64_t value)
{
    for (; value < -64 || value > 63; value >>= 7)
        put_u8(out, (uint8_t)(value | 0x80));
    put_u8(out, (uint8_t)(value & 0x7f));
}
