/* Recognizes the stubs through which linkers send calls to other libraries. */
#pragma once

#include "ingest/elf/file.h"

struct stub_code {
    const struct elf_file *file;
    struct bytes bytes; /* from the place in question to its section's end */
    uint64_t address;
    uint64_t got; /* what 32-bit x86 and PowerPC address the slots from; 0 if unknown */
};

/* If a stub starts here, its size and the address of the slot that it jumps through; else 0. */
typedef size_t stub_decoder(const struct stub_code *code, uint64_t *ret_slot);

struct stub_style {
    stub_decoder *decode;
    uint8_t alignment;
    bool in_text; /* the stubs lie among the functions, not in a section of their own */
};

/* NULL for a machine whose stubs are not known. */
const struct stub_style *stub_style_of(const struct elf_file *file);
