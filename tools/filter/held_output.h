/* Output that waits for the end of its stack. A frame that agrees with a build may do so by chance,
 * which a later frame of that stack shows, and then what was added for it is left out. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/vec.h"

/* Text that was added for a frame of a module. */
struct claim {
    uint64_t module; /* a hash of its path; 0 once the claim can no longer be withdrawn */
    size_t start, end;
    bool is_withdrawn;
};

/* Zero it. */
struct held_output {
    struct buffer text;
    VEC(struct claim) claims;
    size_t appended; /* the first so many lie in `text`, the rest in the current line's addition */
    size_t frames;   /* since the first claim that is still open */
};

/* A line begins, with nothing added to it. */
void held_begin_line(struct held_output *held);

/* A frame begins. The claims of earlier stacks, and of a very long one, become final. */
void held_begin_frame(struct held_output *held, bool continues_stack);

/* Note a part of the current line's addition. False when memory runs out. */
bool held_claim(struct held_output *held, uint64_t module, size_t start, size_t end);

/* Gives the number of claims. */
size_t held_withdraw(struct held_output *held, uint64_t module);

/* The current line's addition is about to be appended to `text`, if anything is held. */
void held_append_line(struct held_output *held);

static inline bool held_is_final(const struct held_output *held)
{
    return !held->appended || !held->claims.items[held->appended - 1].module;
}

/* Write the text without what was withdrawn. */
void held_release(struct held_output *held, void (*write)(void *context, struct bytes text),
                  void *context);

void held_clear(struct held_output *held);
