/* A copied stack, as a recording has it and as the unwinder takes it. */
#pragma once

#include "schema/base/build_id.h"
#include "schema/base/error.h"
#include "schema/base/file_mapping.h"

/* What is mapped at a run-time address. */
struct sampled_code {
    bool is_code, in_file;
    const struct build_id *build; /* NULL if the archive has none for it */
    uint64_t file_offset;
    struct file_mapping range;
};

/* Registers and the top of a stack, with the way to their process's map and to the frames. */
struct sampled_stack {
    uint16_t machine;
    uint64_t pc, registers[32], known; /* by DWARF's numbers, and a bit for each */
    struct bytes bytes;                /* from the stack pointer up */
    uint64_t map_version;              /* not 0; the same only while locate() gives the same */
    void **memory; /* the unwinder's own, from one stack to the next: NULL, or for free() */
    void *context;
    bool (*locate)(void *context, uint64_t address, struct sampled_code *ret, struct error *error);
    /* Each frame's run-time address, innermost first; a caller's is inside its call. *note is 0, or
     * what an earlier call left there for that address. */
    bool (*add)(void *context, uint64_t address, uint32_t *note, struct error *error);
};

enum stack_end {
    STACK_WHOLE,
    STACK_TOO_DEEP,
    STACK_LACKS_BUILD, /* or the archive has only its debug file */
    STACK_LACKS_RULES,
    STACK_ODD,
    STACK_ENDS
};
