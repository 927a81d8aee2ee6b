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
struct holding {
    struct buffer text;
    VEC(struct claim) claims;
    size_t placed; /* the first so many lie in `text`, the rest in the current line's addition */
    size_t frames; /* since the first claim that is still open */
};

/* A line begins, with nothing added to it. */
void holding_begin_line(struct holding *holding);

/* A frame begins. The claims of earlier stacks, and of a very long one, are settled. */
void holding_begin_frame(struct holding *holding, bool continues_stack);

/* Note a part of the current line's addition. False when memory runs out. */
bool holding_claim(struct holding *holding, uint64_t module, size_t start, size_t end);

/* Gives the number of claims. */
size_t holding_withdraw(struct holding *holding, uint64_t module);

/* The current line's addition is about to be appended to `text`, if anything is held. */
void holding_place(struct holding *holding);

static inline bool holding_is_settled(const struct holding *holding)
{
    return !holding->placed || !holding->claims.items[holding->placed - 1].module;
}

/* Write the text without what was withdrawn. */
void holding_release(struct holding *holding, void (*write)(void *context, struct bytes text),
                     void *context);

void holding_clear(struct holding *holding);
