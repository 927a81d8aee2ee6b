/* The entries of .eh_frame and .debug_frame, in 64-bit little-endian files. libdw's reader goes by
 * address, running a function's program anew for each row, and hides pointer authentication. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/vec.h"

struct frame_section {
    struct bytes bytes;
    uint64_t address; /* where it is loaded */
    bool is_eh_frame;
    bool ends_at_terminator; /* its size is not known */
};

/* A CIE: what several functions share. */
struct common_entry {
    uint64_t offset; /* in its section */
    const struct frame_section *section;
    uint64_t code_factor, data_factor;
    uint16_t return_register;
    uint8_t pointer_encoding;
    bool has_augmentation, is_signal_frame;
    struct bytes program;
};

/* An FDE. */
struct function_entry {
    uint64_t start, end;
    const struct frame_section *section;
    uint64_t common_offset;
    struct bytes program;
};

typedef VEC(struct function_entry) function_entries;

/* Append a section's functions, and count the entries that cannot be read. False when memory runs
 * out. */
bool entries_list(const struct frame_section *section, function_entries *ret, size_t *damaged);

/* Make `entry`, which is zeroed or from an earlier call, the one at `offset`. False if it is
 * damaged, or of a kind that is not known here. */
bool common_entry_load(const struct frame_section *section, uint64_t offset,
                       struct common_entry *entry);

/* A DW_EH_PE pointer, from a reader over the section's bytes. */
uint64_t read_encoded_pointer(const struct frame_section *section, struct reader *reader,
                              uint8_t encoding);
