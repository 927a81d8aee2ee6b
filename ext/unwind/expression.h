/* The DWARF expressions of unwind rules. */
#pragma once

#include "ext/unwind/state.h"

/* Run one for a bounded number of steps. `first`, unless NULL, is on the stack at the start. False
 * if it is malformed, or needs memory or a register that is not there. */
bool expression_run(struct bytes program, const struct symlite_registers *registers,
                    struct memory *memory, const uint64_t *first, uint64_t *ret);
