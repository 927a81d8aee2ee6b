/* A recording's copied stacks, through the unwinder. */
#pragma once

#include "schema/traces/sampled_stack.h"

struct engine;

/* Add the stack's frames, and say why they end. */
bool unwind_sampled_stack(struct engine *engine, const struct sampled_stack *stack,
                          enum stack_end *ret, struct error *error);
