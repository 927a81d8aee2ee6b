/* The ways from one frame's registers to its caller's. Each is false if it cannot be taken; none
 * judges the outcome. */
#pragma once

#include "ext/unwind/state.h"
#include "schema/blocks/unwind_block.h"

/* The rule must not be outermost. */
bool step_by_rule(const struct symlite_registers *from, const struct unwind_rule *rule,
                  struct memory *memory, struct symlite_registers *ret);

/* On AArch64 the caller's stack pointer stays unknown, and its value is only a lower bound. */
bool step_by_frame_pointer(const struct symlite_registers *from, struct memory *memory,
                           struct symlite_registers *ret);

/* For a function that has not yet touched the stack. */
bool step_by_call(const struct symlite_registers *from, struct memory *memory,
                  struct symlite_registers *ret);

/* Whether the code at the pc is Linux's return from a signal handler, and the step out of that.
 * Where only the stack can be read, AArch64's is known by what lies there. */
bool is_signal_return(const struct symlite_registers *from, struct memory *memory);
bool step_by_signal_context(const struct symlite_registers *from, struct memory *memory,
                            struct symlite_registers *ret);
