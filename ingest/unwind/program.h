/* Running a function's call frame instructions, into rows of rules. */
#pragma once

#include "ingest/unwind/entries.h"
#include "schema/blocks/unwind_block.h"

struct frame_state {
    struct place cfa; /* keeps its register and offset while it is an expression */
    uint8_t flags;
    uint16_t count;
    struct place registers[RULE_MAX_REGISTERS];
};

/* Zero it and set the first two. It reuses its memory from function to function. */
struct frame_machine {
    uint16_t machine;
    uint64_t budget; /* of bytes of rules, which a short program can make any number of */
    struct common_entry common;
    struct frame_state state, initial;
    VEC(struct frame_state) remembered;
    uint64_t address, end;

    VEC(struct written_row) rows; /* of the last function */
    struct buffer rules;
};

/* FAULT_CORRUPT costs only this function. */
enum fault frame_machine_run(struct frame_machine *machine, const struct function_entry *function);
void frame_machine_clear(struct frame_machine *machine);
