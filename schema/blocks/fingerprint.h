/* What a layer records of the files that it was made from, so that a writer can tell whether
 * another file with the same id is the same program. docs/format-blocks.md specifies each field. */
#pragma once

#include <stdint.h>

/* Any field may be 0, for unknown. Only two that are both known can be compared. */
struct fingerprint {
    uint64_t elf_type;     /* e_type */
    uint64_t id_is_hashed; /* 1 if the id is the hash of the loaded bytes */
    uint64_t code;         /* a hash of the executable sections */
    uint64_t functions;    /* a hash of the bytes that .eh_frame describes */
    uint64_t symtab;       /* a hash of the fullest symbol table, as it is in the file */
    uint64_t dynsym;       /* likewise */
    uint64_t files;        /* with a hashed id: a hash of the whole binary and debug file */
    uint64_t dwarf_size;   /* of .debug_info, inflated */
};
