/* A lookup by way of the engine's memo. */
#pragma once

#include "ext/engine/lookup.h"
#include "ext/engine/memo.h"

enum wanted_texts { WANT_FUNCTION = 1, WANT_LINKAGE_NAME = 2, WANT_FILE = 4 };

/* Zero it. It holds a reference to its memo. */
struct recalled {
    const struct memo_answer *answer; /* NULL for an unknown build */
    struct memo *memo;
    struct answer scratch;
};

/* Replace `recalled` by the frames of an address. */
bool recall(struct engine *engine, const struct build_key *key, uint64_t address, unsigned wanted,
            struct recalled *recalled, struct error *error);
void recalled_clear(struct recalled *recalled);
