/* A build's unwind rules in address order. */
#pragma once

#include "schema/base/build_id.h"
#include "schema/base/error.h"
#include "schema/blocks/directory.h"
#include "schema/blocks/unwind_block.h"

struct engine;

struct swept_rule {
    const struct unwind_rule *rule;
    const struct unwind_rule *before; /* NULL at the start of a function, or after a gap */
    struct interval addresses;
    uint16_t machine;
};

typedef bool rule_visitor(void *context, const struct swept_rule *row, struct error *error);

bool rules_visit(struct engine *engine, const struct build_key *key, rule_visitor *visitor,
                 void *context, struct error *error);

/* False if either is NULL. */
static inline bool places_equal(const struct place *a, const struct place *b)
{
    return a && b && a->kind == b->kind && a->number == b->number && a->offset == b->offset &&
           bytes_equal((struct bytes){a->expression, a->expression_size},
                       (struct bytes){b->expression, b->expression_size});
}
