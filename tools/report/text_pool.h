/* Texts that are kept once each, so that equal ones are the same pointer. */
#pragma once

#include "schema/base/arena.h"
#include "schema/base/intern.h"

/* A zeroed one is empty. */
struct text_pool {
    struct intern keys;
    VEC(const char *) copies; /* by the keys' numbers */
    struct arena arena;
};

/* The pool's copy, which never moves; NULL when memory runs out. */
const char *text_pool_keep(struct text_pool *pool, const char *text);

/* Free what only serves text_pool_keep(). The copies stay. */
void text_pool_seal(struct text_pool *pool);

void text_pool_clear(struct text_pool *pool);
